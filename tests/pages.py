"""The forms in a page, sent as a browser would send them."""

import io
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urljoin


@dataclass
class Form:
    action: str
    fields: dict = field(default_factory=dict)
    buttons: dict = field(default_factory=dict)  # by label, what each adds to the fields
    origin: str = ""

    def send(self, client, button, **typed):
        values = self.fields | self.buttons[button] | typed
        files = {name: io.BytesIO(value) for name, value in values.items() if isinstance(value, bytes)}
        return client.post(self.action, {name: v for name, v in (values | files).items() if v is not None})


class FormReader(HTMLParser):
    def __init__(self, url):
        super().__init__()
        self.url, self.forms, self.form, self.open, self.text = url, [], None, {}, ""

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form" and attributes.get("method") == "post":
            self.form = Form(urljoin(self.url, attributes.get("action", "")))
        elif self.form and tag == "input":
            self.read_input(attributes)
        elif tag in ("button", "select", "option", "textarea"):
            self.open[tag], self.text = attributes, ""

    def read_input(self, attributes):
        kind, name = attributes.get("type"), attributes.get("name")
        self.form.origin = attributes.get("data-origin", self.form.origin)
        if kind == "submit":
            self.form.buttons[attributes["value"]] = {name: attributes["value"]} if name else {}
        elif kind == "checkbox" and "checked" in attributes:
            self.form.fields.setdefault(name, []).append(attributes.get("value", "on"))
        elif name and kind not in ("checkbox", "file"):
            self.form.fields[name] = attributes.get("value") or ""

    def handle_data(self, text):
        self.text += text

    def handle_endtag(self, tag):
        if self.form is None:
            return
        attributes = self.open.get(tag, {})
        if tag == "form":
            self.forms.append(self.form)
            self.form = None
        elif tag == "button" and attributes.get("type") != "button":
            name = attributes.get("name")
            self.form.buttons[self.text.strip()] = {name: attributes.get("value") or ""} if name else {}
        elif tag == "textarea":
            self.form.fields[attributes["name"]] = self.text.removeprefix("\n")
        elif tag == "option" and (name := self.open["select"].get("name")):
            value = attributes.get("value", self.text) or ""
            self.form.fields[name] = value if "selected" in attributes else self.form.fields.get(name, value)


def forms_in(response):
    reader = FormReader(response.wsgi_request.get_full_path())
    reader.feed(response.text)
    return [form for form in reader.forms if form.buttons]


def form_with(response, button):
    found = [form for form in forms_in(response) if button in form.buttons]
    assert found, f"{response.wsgi_request.path} has no button “{button}”"
    return found[0]
