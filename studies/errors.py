"""What services raise. Pages, the admin, the API and commands each show the message as it is."""


class Refusal(Exception):
    """The request cannot be carried out, and repeating it unchanged will not help."""


class Conflict(Refusal):
    """The request was made from a view of the data that is out of date."""
