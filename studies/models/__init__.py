"""Tables and their constraints. Behavior lives in `studies.services`."""

from studies.models.audit import AuditEvent, Withdrawal
from studies.models.border import Border, SignOff
from studies.models.cohort import Cohort, CohortMember, Exclusion, Split
from studies.models.duplicate import DuplicatePair, Signature
from studies.models.embedding import Embedding
from studies.models.grading import Assignment, Consensus, Grade, Round, RoundItem
from studies.models.image import Image, Lesion, Patient
from studies.models.job import Batch, Job, State, Worker
from studies.models.run import Artifact, FeatureResult, Metric, Run
from studies.models.study import Invitation, Membership, Role, Site, Study
from studies.models.upload import Upload, UploadItem, Waiting

__all__ = [
    "Artifact",
    "Assignment",
    "AuditEvent",
    "Batch",
    "Border",
    "Cohort",
    "CohortMember",
    "Consensus",
    "DuplicatePair",
    "Embedding",
    "Exclusion",
    "FeatureResult",
    "Grade",
    "Image",
    "Invitation",
    "Job",
    "Lesion",
    "Membership",
    "Metric",
    "Patient",
    "Role",
    "Round",
    "RoundItem",
    "Run",
    "SignOff",
    "Signature",
    "Site",
    "Split",
    "State",
    "Study",
    "Upload",
    "UploadItem",
    "Waiting",
    "Withdrawal",
    "Worker",
]
