"""Random codes that stand for images, patients and lesions, and say nothing of their source or order."""

import re
import secrets

ALPHABET = "23456789ABCDEFGHJKMNPQRSTVWXYZ"  # no look-alikes; the letter prefix keeps spreadsheets from seeing a number


def code(prefix: str) -> str:
    number = secrets.randbelow(len(ALPHABET) ** 10)
    base = len(ALPHABET)
    return f"{prefix}-" + "".join(ALPHABET[number // base**place % base] for place in range(10))


def is_code(text: str) -> bool:
    return bool(re.fullmatch(f"(IM|PT|LS)-[{ALPHABET}]{{10}}", text, re.IGNORECASE))


def image_code() -> str:
    return code("IM")


def patient_code() -> str:
    return code("PT")


def lesion_code() -> str:
    return code("LS")


def token() -> str:
    return secrets.token_hex(16)
