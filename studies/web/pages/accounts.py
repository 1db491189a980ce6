from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm, UserCreationForm
from django.contrib.auth.models import User
from django.forms import BaseForm, Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from knox.models import AuthToken

from studies.accounts import invitations, tokens
from studies.web.pages.base import Request, posted, submit


@login_not_required
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Opening the link spends nothing, since mail programs open links too. Submitting its form does."""
    if (invitation := invitations.open_invitation(token)) is None:
        return render(request, "accounts/join.html", status=404)
    member = request.user if isinstance(request.user, User) and invitation.user is None else None
    form: BaseForm
    if invitation.user:
        form = SetPasswordForm(invitation.user, *posted(request))
    else:
        form = Form(*posted(request)) if member else UserCreationForm(*posted(request))

    def accept(_: object) -> object:
        account = member or form.save(commit=False)  # type: ignore[attr-defined]
        invitations.accept_invitation(invitation=invitation, account=account)
        login(request, account, "django.contrib.auth.backends.ModelBackend")
        return invitation.study or "home"

    return submit(form, accept) or render(
        request, "accounts/join.html", {"invitation": invitation, "form": form, "member": member}
    )


def account(request: Request) -> HttpResponse:
    action = request.POST.get("action")
    form = PasswordChangeForm(request.user, request.POST if action == "password" else None)
    form.fields["old_password"].widget.attrs.pop("autofocus")
    if action == "token":
        messages.info(request, tokens.issue_token(user=request.user, account=request.user), extra_tags="token")
        return redirect("account")
    if action == "revoke":
        tokens.revoke_tokens(user=request.user)
        messages.success(request, "Your tokens are revoked.")
        return redirect("account")

    def change_password(_: object) -> str:
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and any API tokens are revoked.")
        return "account"

    context = {"form": form, "tokens": AuthToken.objects.filter(user=request.user).order_by("created")}
    return submit(form, change_password) or render(request, "accounts/account.html", context)
