"""Run by release 0.1, in its own source tree: fills an installation, and leaves a run unfinished."""

import uuid

import django

django.setup()

from studies.services import grading, runs

from studies.jobs import attempts
from studies.models import Job
from tests import making
from tests.world import build_world
from workers.execution import attempt

world = build_world()
for assignment in world.grader.assignments.filter(round__name="cysts")[:2]:
    grading.add_cyst(user=world.grader, assignment=assignment, x=60, y=50, request_id=uuid.uuid4())
for assignment, value in zip(world.grader.assignments.filter(round__name="cysts", done=False), ("0", "1", "cannot")):  # noqa: B905
    making.grade(assignment, value)
making.run(world.cohort, "segmentation", "borders", algorithms="auto li")
unfinished = runs.start_run(
    user=None, cohort=world.cohort, method="color", name="unfinished", parameters=world.run.parameters
)
while (job := Job.objects.filter(batch=unfinished.batch, state="queued").earliest("pk")).stage < 2:
    attempt(attempts.claim(job.pk, "test"))
