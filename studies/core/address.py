"""The address at which people reach this installation, for links that are printed or mailed."""

from django.conf import settings

from dermastudy.home import private

FILE = "address"  # in the home


def note_address(address: str) -> None:
    """Remember where `serve` listens, for the commands and workers beside it."""
    private(settings.HOME / FILE).write_text(address)


def site_address() -> str:
    noted = settings.HOME / FILE
    return settings.GIVEN_URL or (noted.read_text() if noted.exists() else settings.SITE_URL)
