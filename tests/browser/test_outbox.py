"""What is stored is the reader's last word, or is still in their browser and shown as waiting."""

import json
import random
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests import making

pytestmark = pytest.mark.slow

STEPS = 45
FORM = {"title": "T", "questions": [{"name": "rating", "label": "Rating", "type": "scale", "low": 1, "high": 5}]}
STORED = """SELECT token, value FROM studies_assignment a JOIN studies_grade g
ON g.item_id = a.item_id AND g.grader_id = a.grader_id AND g."current"
"""
POST = "async ([url, body]) => (await (await import('/static/studies/api.js')).call(url, body)).status"


def post(someone, path, **body):
    assert someone.page.evaluate(POST, [f"/api/studies/pilot/{path}", body]) < 300


@pytest.fixture
def people(installation, person, tmp_path):
    installation.run("ingest", "pilot", making.write_files(tmp_path / "in", making.study_files(5)))
    installation.serve()
    return person("owner", "--study", "pilot", "--role", "owner"), person("a", "--study", "pilot", "--role", "grader")


def start(owner, reader, name, form, **options):
    post(owner, "forms/", name=name, content=form)
    post(owner, "rounds/", name=name, form=name, graders=["a"], **options)
    reader.page.goto(f"/studies/pilot/rounds/{name}/grade/")
    return reader.shown_token()


class Reader:
    """Does things to a real workbench, over a network that fails, and remembers what they meant."""

    def __init__(self, owner, reader, installation, name):
        self.owner, self.reader, self.page, self.installation, self.name = (
            owner,
            reader,
            reader.page,
            installation,
            name,
        )
        self.last_word = {}
        self.network = "up"
        self.is_closed = False
        self.page.route("**/api/studies/**", self.carry)

    def carry(self, route):
        with suppress(Error):  # the page was reloaded meanwhile
            if self.network == "up":
                return route.continue_()
            if self.network == "loses replies":
                route.fetch()
            return route.abort()

    def press(self, key):
        """Returns the item that was on the screen before, and the one after. Nothing can come in between."""
        script = """(key) => {
            const before = photo.dataset.token;
            document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
            return [before, photo.dataset.token];
        }"""
        return self.page.evaluate(script, key)

    def answer(self, draw):
        if token := self.press(key := draw.choice("12345"))[0]:
            self.last_word[token] = key

    def correct(self, draw):
        before = {entry["key"] for entry in self.waiting()}
        script = """async () => {
            const { outbox } = await import("/static/studies/unsent.js");
            document.getElementById("undo").click();
            return outbox.entries;
        }"""
        for entry in self.page.evaluate(script):
            if entry["key"] not in before:
                self.last_word[entry["url"].split("/")[-3]] = None
        if draw.random() < 0.8:
            self.answer(draw)

    def reload(self, draw):
        self.page.goto("/studies/pilot/grading/" if draw.random() < 0.3 else self.page.url)
        self.check()
        self.page.goto(f"/studies/pilot/rounds/{self.name}/grade/")
        if self.network == "up":
            expect(self.page.locator("#tally")).not_to_be_empty()

    def change_network(self, draw):
        self.network = draw.choice(["up", "up", "down", "loses replies"])

    def close_or_reopen(self, draw):
        self.is_closed = not self.is_closed
        post(self.owner, f"rounds/{self.name}/close/", closed=self.is_closed)

    def finish(self, draw):
        self.page.evaluate("finish.hidden || finish.click()")

    def waiting(self):
        return self.page.evaluate("async () => (await import('/static/studies/unsent.js')).outbox.entries")

    def check(self):
        waiting = {entry["url"].split("/")[-3]: entry for entry in self.waiting()}
        stored = dict(self.installation.sql(STORED))
        for token, word in self.last_word.items():
            kept = (waiting[token]["body"]["answers"] or {}).get("rating") if token in waiting else stored.get(token)
            assert kept == word, (token, waiting, stored)
        is_shown = "!unsent.hidden || /Saving/.test(window.saving?.textContent) || !localStorage.length"
        self.page.wait_for_function(f"() => {is_shown}")


def test_random_sequences_lose_no_answer(people, installation):
    owner, person = people
    person.page.on("dialog", lambda dialog: dialog.accept())
    for seed in range(2):
        draw = random.Random(seed)
        start(owner, person, name := f"r{seed}", FORM, arms=[{"name": "one"}, {"name": "two"}])
        reader = Reader(owner, person, installation, name)
        weights = {"answer": 8, "correct": 4, "reload": 2, "change_network": 3, "close_or_reopen": 1.5, "finish": 3}
        for step in draw.choices(list(weights), list(weights.values()), k=STEPS):
            getattr(reader, step)(draw)
            reader.check()
        reader.network = "up"
        post(owner, f"rounds/{name}/close/", closed=False)
        person.page.goto("/studies/pilot/")
        person.page.wait_for_function("() => !localStorage.length")
        reader.check()
        assert len(reader.last_word) >= 4
        person.page.unroute("**/api/studies/**")


def test_a_correction_during_an_outage_and_answers_to_a_closed_round_are_kept(people, installation):
    owner, person = people
    start(owner, person, "read", FORM, arms=[{"name": "one"}, {"name": "two"}], limit=1)
    reader = Reader(owner, person, installation, "read")
    reader.network = "down"
    for key in "1z5":
        person.page.keyboard.press(key)
    person.sees("1 answer is not saved yet")
    post(owner, "rounds/read/close/", closed=True)
    reader.network = "up"
    person.sees("1 answer could not be saved in the round read in pilot. The round is closed.")
    person.page.goto("/studies/pilot/")
    person.sees("1 answer could not be saved")
    person.look("unsent")
    post(owner, "rounds/read/close/", closed=False)
    person.click("Try again")
    expect(person.page.locator("#unsent")).to_be_hidden()
    person.page.goto("/studies/pilot/rounds/read/grade/")
    person.sees("You have answered this part")
    person.look("finish-part")
    assert [value for _, value in installation.sql(STORED)] == ["5"]


def test_an_answer_that_has_waited_leaves_a_later_one_and_an_undo_is_told(people, installation):
    owner, person = people
    token = start(owner, person, "read", FORM, limit=1)
    reader = Reader(owner, person, installation, "read")
    reader.network = "down"
    person.page.keyboard.press("2")
    person.sees("1 answer is not saved yet")
    installation.api("a", "pilot")(f"assignments/{token}/answers/", {"request_id": "0" * 32, "answers": {"rating": 4}})
    reader.network = "up"
    person.sees("That later answer stays")
    assert [value for _, value in installation.sql(STORED)] == ["4"]
    person.page.on("dialog", lambda dialog: dialog.accept())
    person.click("Discard")
    reader.network = "down"
    person.page.keyboard.press("z")
    person.sees("Your answer is taken back")
    person.sees("1 undo is not saved yet")
    person.page.keyboard.press("5")
    reader.network = "up"
    person.sees("All answers are saved")
    assert [value for _, value in installation.sql(STORED)] == ["5"]


def test_keys_type_a_ten_leave_a_number_and_mark(people, installation):
    questions = [
        {"name": "rating", "label": "Rating", "type": "scale", "low": 0, "high": 10},
        *({"name": name, "label": name, "type": "scale", "low": 0, "high": 10} for name in ("one", "five", "other")),
        {"name": "size", "label": "Size", "type": "number"},
        {"name": "dots", "label": "Dots", "type": "mark", "tool": "point"},
    ]
    owner, person = people
    start(owner, person, "read", {"title": "T", "questions": questions}, limit=1)
    for key in (*"10151", "Enter", "7", "z", "ArrowDown", "+", "Shift+ArrowRight", "Space", "Enter"):
        person.page.keyboard.press(key)
    person.sees("All done")
    (row,) = making.parsed(installation.run("export", "pilot", "answers"))
    assert [float(row[name]) for name in ("rating", "one", "five", "other", "size")] == [10, 1, 5, 1, 7]
    assert json.loads(row["dots"]) == [[[65, 48]]]


UNITS = """async () => {
    const [{ Outbox }, { WorkQueue }] = await Promise.all(
        ["outbox", "work-queue"].map((name) => import(`/static/studies/${name}.js`)));
    const sent = [];
    let statuses = [];
    const send = async (url, body) => {
        sent.push([url, body.answers]);
        const status = statuses.shift() ?? 204;
        return { ok: status === 204, status, data: { detail: "No." } };
    };
    const outbox = new Outbox("test:", { storage: sessionStorage, send, retryMs: 0 });
    const found = {};

    statuses = [0, 503];
    for (const [url, answers] of [["a", 1], ["b", 2], ["a", 3]]) outbox.add(url, { answers });
    await outbox.flush();
    found.inOrder = sent.splice(0);

    statuses = [409];
    for (const url of "cd") outbox.add(url, { answers: 4 });
    await outbox.flush();
    found.refused = outbox.entries.map(({ url, refusal }) => [url, refusal]);
    await outbox.retry();
    found.leftAfterRetry = outbox.entries.length;

    let tokens = "xyz";
    const list = async () => ({ ok: true, data: {
        items: [...tokens].map((token) => ({ token })), previous: [], form_revision: 0, part: 0, done: 0 } });
    const queue = new WorkQueue({ answerUrl: "TOKEN", revision: 0 }, outbox, () => {}, list);
    const shown = () => queue.items.map(({ token }) => token).join("");
    await queue.refill();
    queue.answer(1);
    found.queue = [shown()];
    queue.undo();
    found.queue.push(shown());
    tokens = "wzx";
    await queue.settle();
    found.queue.push(shown());
    return found;
}"""


def test_the_outbox_and_the_queue_on_their_own(installation, person):
    installation.serve()
    page = person().page
    page.goto("/")
    assert page.evaluate(UNITS) == {
        "inOrder": [["b", 2]] * 3 + [["a", 3]],
        "refused": [["c", "No."]],
        "leftAfterRetry": 0,
        "queue": ["yz", "xyz", "xzw"],
    }
