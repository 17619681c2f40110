"""The options pane."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QFrame, QPushButton, QScrollArea, QSizePolicy, QWidget

from trtstudio.errors import InputError
from trtstudio.gui.document import Document
from trtstudio.gui.editors import make_editor, name_automatic_choice
from trtstudio.gui.fields import BUILD_FIELDS, BUILD_GROUP, PROOF_GROUP, is_offered, set_value, value_of
from trtstudio.gui.findings_view import FindingsView
from trtstudio.gui.theme import code_font
from trtstudio.gui.widgets import ElidedLabel, button, column, label, panel, row, search_box
from trtstudio.options.findings import Finding
from trtstudio.options.rules import limitation
from trtstudio.options.table import Option, all_options, suggest_key

_OPEN_AT_FIRST = (BUILD_GROUP, "Precision", "Builder")
_ROWS_A_SLICE = 8


class OptionRow(QFrame):
    def __init__(self, option: Option, document: Document) -> None:
        super().__init__()
        self.setObjectName("row")
        self.option, self._document = option, document
        self._shown = value_of(option, document)
        self._is_editing = False
        self.editor = make_editor(option, lambda: document.model.operators if document.model else {})
        self.editor.show_value(self._shown)
        self.editor.edited.connect(self._edited)
        self.problems = FindingsView(document)
        self._marks = ElidedLabel(tone="note")
        # The marks give way first, so that the key stays whole.
        self._marks.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._details = label(option.details if option.key in BUILD_FIELDS else option.explanation, wrap=True)
        self._details.hide()
        self._more = button("More", self._toggle_details, "link")
        self._reset = button("Reset", self._reset_value, "link")
        top = row(self.editor, None) if option.type == "bool" else row(ElidedLabel(option.label), None, self.editor)
        summary = row(label(option.summary, "note", wrap=True))
        layout = column(top, summary, self._details, self.problems, spacing=2)
        last = summary
        if option.key not in BUILD_FIELDS:
            key = ElidedLabel(option.key, "note")
            key.setFont(code_font())
            layout.insertLayout(2, last := row(key, self._marks))
            last.setStretch(1, 1)
        last.addWidget(self._reset)
        last.addWidget(self._more)
        layout.setContentsMargins(8, 6, 8, 6)
        self.setLayout(layout)

    def refresh(self, findings: list[Finding]) -> None:
        option, document = self.option, self._document
        value = value_of(option, document)
        # Only a change from elsewhere, such as undo, may replace what is being typed.
        if value != self._shown and not self._is_editing:
            self.editor.show_value(value)
            QTimer.singleShot(0, self, lambda: document.set_unreadable(option.key, None))
        self._shown = value
        self._reset.setVisible(value != option.default or option.key in document.unreadable)
        if option.key == "target":
            name_automatic_choice(self.editor, "automatic" if value else f"automatic: {document.target}")
        elif option.key not in BUILD_FIELDS:
            limit = limitation(option, document.situation)
            marks = {
                limit: True,
                "changes the engine": option.changes_engine and not limit,
                f"adds {option.in_file_name}": option.in_file_name.startswith(("_", ".")) and not limit,
            }
            self._marks.setText("".join(f" · {mark}" for mark, applies in marks.items() if mark and applies).strip())
        self.problems.show_findings(findings)

    def _edited(self, given: bool | str) -> None:
        self._is_editing = True
        try:
            set_value(self.option, self._document, given)
            self._document.set_unreadable(self.option.key, None)
        except InputError as error:
            self._document.set_unreadable(self.option.key, str(error))
        finally:
            self._shown, self._is_editing = value_of(self.option, self._document), False

    def _reset_value(self) -> None:
        default = self.option.default
        self.editor.show_value(default)
        self.editor.setFocus()
        self._edited(default if isinstance(default, bool) else "")

    def _toggle_details(self) -> None:
        self._details.setVisible(self._details.isHidden())
        self._more.setText("More" if self._details.isHidden() else "Less")


class OptionsForm(QFrame):
    """Rows are made when first shown, which keeps the hundred of them from slowing the window's start."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.setObjectName("card")
        self._document = document
        self.rows: dict[str, OptionRow] = {}
        self._open = set(_OPEN_AT_FIRST)
        self._groups: dict[str, list[Option]] = defaultdict(list)
        for group in (BUILD_GROUP, "Precision", "Builder", PROOF_GROUP):
            self._groups[group] = []
        for option in (*all_options().values(), *BUILD_FIELDS.values()):
            self._groups[option.group].insert(0 if option.key == "cuda_fallback" else len(all_options()), option)
        self.next_slice = QTimer(self, singleShot=True, interval=5)
        self.next_slice.timeout.connect(self.refresh)
        self.search = search_box("Search options", self.refresh)
        self.changed_only = QCheckBox("Changed only")
        self.changed_only.toggled.connect(self.refresh)
        self._nothing = label("", "note", wrap=True)
        self._headers = {group: button("", partial(self._toggle, group), "group") for group in self._groups}
        self._bodies = {group: column(spacing=0) for group in self._groups}
        parts = [part for group in self._groups for part in (self._headers[group], self._bodies[group])]
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll.setWidget(panel(column(self._nothing, *parts, None, spacing=2), "page"))
        self.setLayout(column(row(label("OPTIONS", "heading"), self.search, self.changed_only), self._scroll, margin=8))
        for signal in (document.settings_changed, document.findings_changed, document.runtime_changed):
            signal.connect(self.refresh)

    def reveal(self, key: str) -> None:
        for group, options in self._groups.items():
            if any(option.key == key for option in options):
                self._open.add(group)
                self.search.clear()
                self.refresh()
        if key in self.rows:
            self.rows[key].editor.setFocus()
            QTimer.singleShot(0, self, lambda: self._scroll.ensureWidgetVisible(self.rows[key]))

    def refresh(self) -> None:
        findings = defaultdict(list)
        for finding in self._document.findings:
            findings[finding.option].append(finding)
        words = self.search.text().lower().split()
        is_filtered = bool(words) or self.changed_only.isChecked()
        is_any_shown, row_count = False, len(self.rows)
        found = _searched(
            [one for group in self._groups.values() for one in group if self._is_listed(one, words, findings[one.key])],
            words,
        )
        for group, options in self._groups.items():
            matching = [option for option in options if option.key in found]
            is_open = is_filtered or group in self._open
            changed = sum(value_of(option, self._document) != option.default for option in matching)
            self._headers[group].setText(
                f"{'▾' if is_open else '▸'}  {group}{f'  ·  {changed} changed' * bool(changed)}"
            )
            self._headers[group].setVisible(bool(matching))
            is_any_shown |= bool(matching)
            for option in options:
                # A closed group still shows what needs attention.
                is_urgent = any(finding.severity != "note" for finding in findings[option.key])
                is_visible = option in matching and (is_open or is_urgent)
                # A search's first letter matches nearly everything, and making all those rows would stall the typing.
                if is_visible and words and option.key not in self.rows and len(self.rows) >= row_count + _ROWS_A_SLICE:
                    self.next_slice.start()
                else:
                    self._show_row(option, is_visible, findings[option.key])
        guess = suggest_key("_".join(words)) if words and not is_any_shown else None
        self._nothing.setText(f"No option of this target matches.{f' Did you mean {guess}?' if guess else ''}")
        self._nothing.setVisible(not is_any_shown)
        if len(self.rows) != row_count:
            self._order_tabs()

    def _is_listed(self, option: Option, words: list[str], findings: list[Finding]) -> bool:
        is_changed = value_of(option, self._document) != option.default or option.key in self._document.unreadable
        # While the target is automatic, a search also finds the other's options; setting one switches to it.
        is_wanted = bool(findings) or is_offered(option, self._document)
        is_wanted |= bool(words) and not self._document.settings.required_target and option.key != "nv_target_sm"
        return is_changed or (is_wanted and not self.changed_only.isChecked())

    def _show_row(self, option: Option, is_visible: bool, findings: list[Finding]) -> None:
        if is_visible and option.key not in self.rows:
            group = self._groups[option.group]
            place = sum(other.key in self.rows for other in group[: group.index(option)])
            self.rows[option.key] = OptionRow(option, self._document)
            self._bodies[option.group].insertWidget(place, self.rows[option.key])
        if option.key in self.rows:
            self.rows[option.key].setVisible(is_visible)
            self.rows[option.key].refresh(findings)

    def _order_tabs(self) -> None:
        """Tab follows the order in which widgets were made, unless told otherwise."""
        order: list[QWidget] = [self.search, self.changed_only]
        for group, options in self._groups.items():
            order.append(self._headers[group])
            for one in (self.rows[option.key] for option in options if option.key in self.rows):
                order += [one.editor.control, *one.editor.findChildren(QPushButton)]
                order += one.findChildren(QPushButton, options=Qt.FindChildOption.FindDirectChildrenOnly)
        for first, second in pairwise(order):
            self.setTabOrder(first, second)

    def _toggle(self, group: str) -> None:
        self._open ^= {group}
        self.refresh()


def _searched(options: list[Option], words: list[str]) -> set[str]:
    """The long explanations mention many other options, so they count only when nothing else matches."""

    def matching(texts: dict[str, str]) -> set[str]:
        return {key for key, text in texts.items() if all(word in text.lower() for word in words)}

    short = {option.key: f"{option.key} {option.label} {option.summary}" for option in options}
    return matching(short) or matching({one.key: f"{short[one.key]} {one.details} {one.blob}" for one in options})
