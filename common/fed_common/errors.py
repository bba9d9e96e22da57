"""The error that users see."""


class FedwardError(Exception):
    """Something that a user can put right: one line of cause and one with the next step."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause}\n{self.hint}"
