import pytest
from django.db import IntegrityError, connection, transaction

from studies.core import immutability
from studies.models import AuditEvent, Border, Cohort, CohortMember, ErasurePermit, Split, Study


@pytest.mark.parametrize("model", [AuditEvent, Split, CohortMember, Cohort, Border, Study])
def test_frozen_rows_cannot_be_deleted(cohort, model):
    with pytest.raises(IntegrityError), transaction.atomic():
        model.objects.all().delete()


def test_only_erasure_changes_an_audit_entrys_values(empty_study):
    with immutability.erasing():
        AuditEvent.objects.update(after=None)
    with pytest.raises(IntegrityError, match="frozen"), transaction.atomic():
        AuditEvent.objects.update(after="forged")
    assert not ErasurePermit.objects.exists()


def test_a_changed_trigger_replaces_the_old_one(cohort, monkeypatch):
    Cohort.objects.update(name="renamed")
    connection.check_constraints()  # PostgreSQL makes no trigger on a table with checks pending
    monkeypatch.setitem(immutability.FROZEN_COLUMNS, "studies_cohort", "name")
    immutability.install_triggers("default")
    with pytest.raises(IntegrityError, match="frozen"), transaction.atomic():
        Cohort.objects.update(name="again")
