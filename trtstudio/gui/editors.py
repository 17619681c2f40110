"""An editor for each type of option."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QLineEdit, QMenu, QWidget

from trtstudio.gui.widgets import button, literal, menu_button, row
from trtstudio.options.table import Option, Value
from trtstudio.options.values import display_value, split_list

_FEW = 8
_WIDTH = 190


class Editor(QWidget):
    edited = Signal(object)

    def __init__(self, option: Option, control: QWidget, *extras: QWidget) -> None:
        super().__init__()
        self.option, self.control = option, control
        control.setAccessibleName(option.label)
        self.setFocusProxy(control)
        self.setLayout(row(control, *extras, spacing=3))

    def show_value(self, value: Value) -> None:
        raise NotImplementedError


class _Switch(Editor):
    def __init__(self, option: Option) -> None:
        self._box = QCheckBox(literal(option.label))
        super().__init__(option, self._box)
        self._box.clicked.connect(lambda: self.edited.emit(self._box.isChecked()))

    def show_value(self, value: Value) -> None:
        self._box.setChecked(bool(value))


class _SteadyComboBox(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling the form must never change a value on the way.
        event.ignore()


class _Choice(Editor):
    def __init__(self, option: Option, choices: list[str]) -> None:
        self._box = _SteadyComboBox()
        super().__init__(option, self._box)
        self._box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFixedWidth(_WIDTH)
        for choice in choices:
            self._box.addItem(f"{choice} (default)" if choice and choice == str(option.default) else choice, choice)
        self.name_unset("unset")
        self._box.activated.connect(lambda: self.edited.emit(self._box.currentData()))

    def name_unset(self, text: str) -> None:
        self._box.setItemText(self._box.findData(""), text)

    def show_value(self, value: Value) -> None:
        if self._box.findData(str(value)) < 0:
            self._box.addItem(str(value), str(value))
        self._box.setCurrentIndex(self._box.findData(str(value)))


class _Text(Editor):
    def __init__(self, option: Option, operators: Callable[[], dict[str, int]]) -> None:
        self._line = QLineEdit(placeholderText=_placeholder(option))
        self._operators = operators
        extras: list[QWidget] = []
        if option.type in ("file", "files", "folder"):
            extras = [button("…", self._browse)]
        elif option.type == "operators":
            extras = [menu_button("Pick", self._fill_operators)]
        super().__init__(option, self._line, *extras)
        for extra in extras:
            extra.setAccessibleName(f"Choose: {option.label}")
        self.setFixedWidth(_WIDTH)
        self._line.textEdited.connect(lambda text: self.edited.emit(text))

    def show_value(self, value: Value) -> None:
        self._line.setText("" if value == self.option.default else display_value(self.option, value))

    def _enter(self, text: str) -> None:
        self._line.setText(text)
        self.edited.emit(text)

    def _browse(self) -> None:
        if self.option.type == "folder":
            chosen = QFileDialog.getExistingDirectory(self, self.option.label)
        elif self.option.type == "file":
            chosen = QFileDialog.getOpenFileName(self, self.option.label)[0]
        else:
            chosen = ";".join(QFileDialog.getOpenFileNames(self, self.option.label)[0])
        if chosen:
            self._enter(chosen)

    def _fill_operators(self, menu: QMenu) -> None:
        chosen = split_list(self._line.text(), ",")
        for name, count in sorted(self._operators().items()):
            toggled = [other for other in chosen if other != name] if name in chosen else [*chosen, name]
            action = menu.addAction(f"{literal(name)}\t{count:,}", partial(self._enter, ",".join(toggled)))
            action.setCheckable(True)
            action.setChecked(name in chosen)
        if menu.isEmpty():
            menu.addAction("Open a model to pick from its operators").setEnabled(False)


def _placeholder(option: Option) -> str:
    if option.type == "size":
        return f"{'no limit' if option.default else 0} (default); or 2 GiB"
    return f"{display_value(option, option.default)} (default)" if option.default != "" else option.example or "unset"


def make_editor(option: Option, operators: Callable[[], dict[str, int]]) -> Editor:
    if option.type == "bool":
        return _Switch(option)
    if option.type == "choice":
        return _Choice(option, list(option.choices))
    if option.type == "int" and option.maximum - option.minimum < _FEW:
        return _Choice(option, list(map(str, range(option.minimum, option.maximum + 1))))
    return _Text(option, operators)


def name_automatic_choice(editor: Editor, text: str) -> None:
    if isinstance(editor, _Choice):
        editor.name_unset(text)
