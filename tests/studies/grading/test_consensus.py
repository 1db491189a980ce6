"""The consensus on forms with conditions, against a literal version of its rules, and what the adjudicator is asked."""

import random
import statistics

import pytest

from studies.core.actors import COMMAND_LINE
from studies.core.errors import Conflict, Refusal
from studies.grading import progress, queues, rounds
from studies.grading.forms import library
from studies.grading.forms.questions import Form
from studies.grading.parts import finish_part
from studies.grading.readings import Readings
from tests import making
from tests.making import answer, reading

NETWORK = {
    "title": "Network",
    "questions": [
        {"name": "network", "label": "Network", "type": "yes-no"},
        {
            "name": "kind",
            "label": "Kind",
            "type": "choice",
            "choices": [{"value": "Typical"}, {"value": "Atypical"}],
            "only_if": {"question": "network", "answers": ["yes"]},
        },
    ],
}
SHAPES = [
    {"type": "yes-no"},
    {"type": "scale", "low": 1, "high": 3},
    {"type": "choice", "choices": [{"value": letter} for letter in "abc"]},
]


def random_form(draw):
    questions = []
    for number in range(draw.randint(2, 5)):
        question = {"name": f"q{number}", "label": "Q", "required": draw.random() < 0.8 or not number} | draw.choice(
            SHAPES
        )
        if questions and draw.random() < 0.7:
            parent = draw.choice(Form(title="T", questions=questions).questions)
            wanted = draw.sample([option.value for option in parent.options], draw.randint(1, 2))
            question["only_if"] = {"question": parent.name, "answers": wanted}
        questions.append(question)
    return Form(title="T", questions=questions)


def random_answers(draw, form):
    given = {}
    for question in form.questions:
        if question.is_asked(given) and (question.required or draw.random() < 0.6):
            given[question.name] = draw.choice(question.options).value
    return given


def literal_consensus(form, readings, ruling):
    outcome, by_adjudicator = {}, set()
    for question in form.questions:
        name, condition = question.name, question.only_if
        if condition and outcome.get(condition.question) not in condition.answers:
            continue
        votes = [reading[name] for reading in readings if name in reading]
        half = (len(readings) if condition else len(votes)) / 2
        winners = [vote for vote in votes if votes.count(vote) > half]
        if question.type == "scale":
            winners = [f"{statistics.median(map(int, votes)):g}"] if len(votes) > half else []
        follows_a_ruling = condition and condition.question in by_adjudicator
        if winners and not follows_a_ruling:
            outcome[name] = winners[0]
        elif name in ruling and (follows_a_ruling or votes or (condition and question.required)):
            outcome[name] = ruling[name]
            by_adjudicator.add(name)
    return outcome


def round_with(study, content, readers, name="read", **options):
    library.save_form(user=COMMAND_LINE, study=study, name=name, content=content)
    return reading(study, name, readers, name, **options)


def outcomes_of(item):
    return dict(item.outcomes.filter(current=True).values_list("question", "value"))


def test_the_consensus_equals_a_literal_version_on_random_forms(study):
    judge, rulings = making.member(study, "grader", "judge"), 0
    for seed in range(12):
        form = random_form(draw := random.Random(seed))
        options = {"adjudicator": judge, "selection": rounds.Selection(limit=6)}
        round_ = round_with(study, form.content(), "abcd"[: 2 + seed % 3], f"r{seed}", **options)
        for item in round_.items.order_by("pk"):
            readings = [random_answers(draw, form) for _ in item.assignments.all()]
            for assignment, given in zip(item.assignments.order_by("pk"), readings, strict=True):
                answer(assignment, **given)
            assert outcomes_of(item) == literal_consensus(form, readings, {})
            ruling = {question.name: draw.choice(question.options).value for question in form.questions}
            expected = literal_consensus(form, readings, ruling)
            waiting = queues.queue(user=judge, round_=round_)["items"]
            assert bool(waiting) == (expected != outcomes_of(item))
            if waiting:
                rulings += 1
                asked = {name: expected[name] for name in waiting[0]["questions"] if name in expected}
                answer(item.assignments.get(adjudication=True), **asked)
            assert outcomes_of(item) == expected
        assert not round_.items.filter(in_dispute=True).exists()
    assert rulings > 20


def test_one_readers_answer_is_no_consensus_and_a_dispute_cannot_be_skipped(study):
    round_ = round_with(study, NETWORK, "abc", selection=rounds.Selection(limit=1))
    item, yes = round_.items.get(), {"network": "yes", "kind": "Atypical"}
    a, b, c = item.assignments.order_by("pk")
    for assignment, given in ((a, {"network": "no"}), (b, {"network": "no"}), (c, yes)):
        answer(assignment, **given)
    assert outcomes_of(item) == {"network": "no"}
    answer(a, **yes | {"kind": "Typical"})
    assert ["In dispute, and not yet with an adjudicator", 1] in progress.outcome_table(round_).rows
    rounds.set_adjudicator(user=COMMAND_LINE, round_=round_, adjudicator=(judge := making.member(study, "grader", "j")))
    assert queues.queue(user=judge, round_=round_)["items"][0]["disputed"] == ["kind"]
    with pytest.raises(Refusal, match="“Kind” needs an answer"):
        answer(item.assignments.get(adjudication=True), network="no")


def test_an_adjudicator_who_reads_gets_every_arm_afterwards_and_in_order(study):
    owner = making.member(study, "owner", "a")
    options = {"arms": [{"name": "one"}, {"name": "two", "variables": ["age"]}], "adjudicator": owner}
    round_ = round_with(study, NETWORK, "ab", selection=rounds.Selection(limit=1), **options)
    for assignment in round_.assignments.order_by("-grader__username", "sitting"):
        assert not any(item["adjudication"] for item in queues.queue(user=owner, round_=round_)["items"])
        answer(assignment, **{"network": "no"} if assignment.grader == owner else {"network": "yes", "kind": "Typical"})
        if assignment.sitting == 0:
            finish_part(user=assignment.grader, round_=round_, part=0)
    for arm in ("one", "two"):
        (shown,) = queues.queue(user=owner, round_=round_)["items"]
        ruling = round_.assignments.get(token=shown["token"])
        assert ruling.item.arm == arm
        answer(ruling, network="no")
    assert [outcomes_of(item) for item in round_.items.all()] == [{"network": "no"}] * 2


def test_a_part_ends_only_when_its_reader_says_so(study):
    round_ = round_with(study, NETWORK, "a", selection=rounds.Selection(limit=1), arms=[{"name": "x"}, {"name": "y"}])
    first, second = round_.assignments.order_by("sitting")
    with pytest.raises(Conflict, match="cases left"):
        finish_part(user=first.grader, round_=round_, part=0)
    answer(first, network="no")
    answer(first, network="yes", kind="Typical")
    with pytest.raises(Conflict, match="not open"):
        answer(second, network="no")
    for _ in range(2):
        finish_part(user=first.grader, round_=round_, part=0)
    answer(second, network="no")
    assert outcomes_of(first.item) == {"network": "yes", "kind": "Typical"}


def test_a_question_that_is_added_later_is_not_missing_from_a_finished_round(study):
    round_ = round_with(study, NETWORK, "a", selection=rounds.Selection(limit=1))
    answer(round_.assignments.get(), network="no")
    longer = NETWORK | {"questions": [*NETWORK["questions"], {"name": "veil", "label": "Veil", "type": "yes-no"}]}
    library.save_form(user=COMMAND_LINE, study=study, name="read", content=longer, revision=1)
    assert list(Readings(study.rounds.get()).form.columns) == ["network", "kind"]
