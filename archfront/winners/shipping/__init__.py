"""Networks as files that run without archfront: quantised, exported, scored and used."""
