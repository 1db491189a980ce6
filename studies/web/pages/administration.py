"""For administrators: who has which access, and ending it."""

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from studies.accounts import administration, invitations, people, tokens
from studies.core import rights
from studies.core.errors import Refusal
from studies.models import Access, Membership
from studies.web.pages.base import Request, paginate
from studies.web.pages.people import show_link


def accounts(request: Request) -> QuerySet[User]:
    rights.require_administrator(request.user)
    roles = Membership.objects.select_related("study", "site").order_by("study__title", "role")
    return User.objects.prefetch_related(Prefetch("memberships", roles)).annotate(
        has_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk"))),
        signs_on=Exists(SocialAccount.objects.filter(user=OuterRef("pk"))),
    )


def everyone(request: Request) -> HttpResponse:
    rows = paginate(request, accounts(request).order_by("-is_active", "username"), 100)
    return render(request, "accounts/everyone.html", {"rows": rows})


def person(request: Request, pk: int) -> HttpResponse:
    account = get_object_or_404(accounts(request), pk=pk)
    if request.method == "POST":
        try:
            act(request, account)
        except Refusal as refusal:
            messages.error(request, str(refusal))
        return redirect(reverse("person", args=[pk]))
    entries = Access.objects.filter(actor=account.username).select_related("study").order_by("-pk")
    context = {
        "account": account,
        "tokens": tokens.tokens_of(account),
        "link": invitations.login_links(account).first(),
        "rows": paginate(request, entries, 20),
        "passwords": settings.PASSWORDS,
    }
    return render(request, "accounts/person.html", context)


def act(request: Request, account: User) -> None:
    if "link" in request.POST:
        show_link(request, invitations.login_token(user=request.user, account=account))
    elif "revoke" in request.POST:
        invitations.revoke_login_links(user=request.user, account=account)
        messages.success(request, f"{account} has no login link now.")
    elif "administrator" in request.POST:
        wanted = request.POST["administrator"] == "yes"
        people.set_administrator(user=request.user, account=account, is_administrator=wanted)
        messages.success(request, f"{account} is {'now an' if wanted else 'no longer an'} administrator.")
    elif "factor" in request.POST:
        administration.remove_second_factor(user=request.user, account=account)
        messages.success(request, f"{account} has no second factor now, and is logged out.")
    elif "end" in request.POST:
        administration.end_all_access(user=request.user, account=account)
        messages.success(request, f"All of {account}'s access has ended.")
