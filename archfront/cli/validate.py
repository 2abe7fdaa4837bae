def validate() -> None:
    pass
