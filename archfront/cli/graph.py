def graph() -> None:
    pass
