"""A person's own account."""

from base64 import b64encode
from collections.abc import Callable
from functools import wraps

from allauth.account.decorators import reauthentication_required
from allauth.mfa.adapter import get_adapter
from allauth.mfa.totp.internal.auth import clear_totp_secret
from allauth.socialaccount.models import SocialAccount
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from studies.accounts import factors, mail, tokens
from studies.core.errors import Refusal
from studies.web.forms.second_factor import SetUpForm
from studies.web.pages.base import Request, submit, typed
from studies.web.pages.logins import ways_in
from studies.web.second_factor import note_shown


class AddressForm(forms.Form):
    address = forms.EmailField(required=False, max_length=254, help_text="Leave it empty to get no mail.")


def account(request: Request) -> HttpResponse:
    user = request.user
    form = PasswordChangeForm(user, typed(request) if settings.PASSWORDS else None)
    form.fields["old_password"].widget.attrs.pop("autofocus")

    def change_password(_: object) -> str:
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed. Any API tokens and login links are revoked.")
        return "account"

    context = {
        "form": form,
        "tokens": tokens.tokens_of(user),
        "enrolled_at": factors.enrolled_at(user),
        "factor_required": settings.REQUIRE_SECOND_FACTOR,
        "connected": SocialAccount.objects.filter(user=user, provider=settings.OIDC_ID).exists(),
    }
    return submit(form, change_password) or render(request, "accounts/account.html", context | ways_in())


@reauthentication_required(app="allauth.mfa")
def replace_phone(request: Request) -> HttpResponse:
    if factors.enrolled_at(request.user) is None:
        return redirect("mfa_activate_totp")
    form = SetUpForm(typed(request), user=request.user)

    def replace(_: object) -> str:
        factors.replace_app(user=request.user, secret=form.secret)
        clear_totp_secret(request)
        note_shown(request, request.user)
        messages.success(request, "Your new phone is set up. The old one's codes no longer work.")
        return "account"

    adapter = get_adapter()
    picture = adapter.build_totp_svg(adapter.build_totp_url(request.user, form.secret))
    context = {"form": form, "totp_svg_data_uri": f"data:image/svg+xml;base64,{b64encode(picture.encode()).decode()}"}
    return submit(form, replace) or render(request, "mfa/totp/activate_form.html", context)


def back_to_account(view: Callable[..., None]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def act(request: Request, **kwargs: str) -> HttpResponse:
        try:
            view(request, **kwargs)
        except Refusal as refusal:
            messages.error(request, str(refusal))
        return redirect("account")

    return act


@require_POST
@back_to_account
def change_tokens(request: Request) -> None:
    if key := request.POST.get("revoke"):
        tokens.revoke_token(user=request.user, key=key.replace("\0", ""))
        messages.success(request, "The token is revoked.")
    else:
        name = request.POST.get("name", "").strip()
        read_only = "read_only" in request.POST
        token = tokens.issue_token(user=request.user, account=request.user, name=name, read_only=read_only)
        messages.info(request, token, extra_tags="token")


@reauthentication_required(app="allauth.account")
def change_address(request: Request) -> HttpResponse:
    def save(data: dict[str, str]) -> str:
        if address := data["address"]:
            mail.propose_address(user=request.user, address=address)
            messages.success(request, f"Open the link that was sent to {address}.")
        else:
            mail.set_address(user=request.user, address="")
            messages.success(request, "You will get no mail.")
        return "account"

    form = AddressForm(typed(request), initial={"address": request.user.email})
    return submit(form, save) or render(
        request, "form_page.html", {"form": form, "title": "Your address", "button": "Save"}
    )


@back_to_account
def confirm_address(request: Request, token: str) -> None:
    mail.confirm_address(user=request.user, token=token)
    messages.success(request, "Your address is confirmed.")
