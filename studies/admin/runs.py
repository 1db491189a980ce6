from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet

from studies import methods
from studies.admin.base import OwnedAdmin, own
from studies.jobs import batches
from studies.methods.parameters import from_assignments
from studies.models import Cohort, Metric, Run
from studies.services import runs


class CohortChoice(forms.ModelChoiceField):
    def label_from_instance(self, cohort: Any) -> str:
        return f"{cohort.study}: {cohort}"


class AdminRunForm(forms.Form):
    cohort = CohortChoice(Cohort.objects.none())
    method = forms.ChoiceField(choices=[(name, name) for name in methods.STARTABLE])
    name = forms.CharField(required=False)
    parameters = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 4}), help_text="One KEY=VALUE to a line."
    )


@admin.register(Run)
class RunAdmin(OwnedAdmin):
    creation_form = AdminRunForm
    list_display = ["name", "study", "cohort", "method", "batch__state", "headline", "created_by", "created_at"]
    list_select_related = ["study", "cohort", "batch", "created_by"]
    list_filter = [own("study"), "method", "batch__state"]
    search_fields = ["name", "notes"]
    fields = [
        "name",
        "study",
        "cohort",
        "method",
        "status",
        "headline_name",
        "headline",
        "parameters",
        "versions",
        "notes",
    ]
    actions = ["cancel", "retry", "rerun"]

    def get_queryset(self, request: Any) -> QuerySet[Run]:
        return super().get_queryset(request).defer("columns")

    def create(self, request: Any, form: Any) -> Run:
        parameters = from_assignments([line for line in form.cleaned_data["parameters"].splitlines() if line.strip()])
        return runs.start_run(user=request.user, **form.cleaned_data | {"parameters": parameters})

    def status(self, run: Run) -> str:
        return f"{run.batch.get_state_display()}, {batches.progress(run.batch).percent}%. {run.batch.error}"

    @admin.action(description="Cancel")
    def cancel(self, request: Any, chosen: QuerySet[Run]) -> None:
        self.for_each(request, chosen, lambda run: batches.cancel(user=request.user, batch=run.batch), "cancelled")

    @admin.action(description="Retry")
    def retry(self, request: Any, chosen: QuerySet[Run]) -> None:
        self.for_each(request, chosen, lambda run: batches.retry(user=request.user, batch=run.batch), "queued again")

    @admin.action(description="Run again and compare the numbers")
    def rerun(self, request: Any, chosen: QuerySet[Run]) -> None:
        self.for_each(request, chosen, lambda run: runs.repeat_run(user=request.user, run=run), "rerun queued")


@admin.register(Metric)
class MetricAdmin(OwnedAdmin):
    study_path = "run__study"
    list_display = ["run", "split", "feature", "setting", "scores"]
    list_select_related = ["run"]
    list_filter = [own("run"), "split"]
