"""Environmental selection: each selector takes a matrix of costs and returns the rows that survive."""
