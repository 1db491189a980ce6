from django.urls import reverse


def join_path(token: str) -> str:
    return reverse("join", args=[token])
