"""Colours, light and dark."""

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QPalette
from PySide6.QtWidgets import QApplication

from trtstudio.folders import resource

THEMES = ("System", "Light", "Dark")


class Colours(NamedTuple):
    window: str
    base: str
    text: str
    muted: str
    line: str
    accent: str
    good: str
    warning: str
    error: str


_LIGHT = Colours("#f3f4f6", "#ffffff", "#1c2128", "#5c6672", "#d5d9df", "#17806d", "#187a3c", "#946200", "#c22f2f")
_DARK = Colours("#1d2025", "#26292f", "#e4e7eb", "#9da6b1", "#434953", "#1f9480", "#5cc983", "#e5b347", "#ff8580")


def colours() -> Colours:
    return _DARK if QApplication.palette().window().color().lightness() < 128 else _LIGHT


def tone_colour(tone: str) -> str:
    """For a verdict, a severity or a build's state."""
    now = colours()
    tones = {
        now.good: ("current", "done"),
        now.warning: ("warning", "unverified", "other-runtime"),
        now.error: ("error", "failed", "stale", "collision", "damaged"),
        now.accent: ("building", "running"),
    }
    return next((colour for colour, names in tones.items() if tone in names), now.muted)


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setFamilies(["Cascadia Mono", "Consolas", "Menlo", "DejaVu Sans Mono", font.family()])
    font.setPointSizeF(QApplication.font().pointSizeF() * 0.92)
    return font


def apply_theme(name: str) -> None:
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    is_dark = name == "Dark" or (name != "Light" and app.styleHints().colorScheme() == Qt.ColorScheme.Dark)
    now, role = _DARK if is_dark else _LIGHT, QPalette.ColorRole
    palette = QPalette(QColor(now.base), QColor(now.window))
    roles = {
        now.base: (role.Base, role.ToolTipBase),
        now.window: (role.AlternateBase,),
        now.text: (role.Text, role.WindowText, role.ButtonText, role.ToolTipText),
        now.muted: (role.PlaceholderText,),
        now.accent: (role.Highlight, role.Link, role.Accent),
    }
    for colour, group in roles.items():
        for one in group:
            palette.setColor(one, QColor(colour))
    palette.setColor(role.HighlightedText, QColor("white"))
    for one in roles[now.text]:
        palette.setColor(QPalette.ColorGroup.Disabled, one, QColor(now.muted))
    app.setPalette(palette)
    app.setStyleSheet(_style_sheet(now))


def _quoted(text: str) -> str:
    """json.dumps would do, but importing it adds 3 ms to every launch."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _style_sheet(now: Colours) -> str:
    tint = QColor(now.accent)
    selected = f"rgba({tint.red()}, {tint.green()}, {tint.blue()}, 55)"
    chevron, tick = (_quoted(resource(f"{name}.svg").as_posix()) for name in ("chevron", "tick"))
    return f"""
        [tone="note"] {{ color: {now.muted}; }}
        [tone="warning"] {{ color: {now.warning}; }}
        [tone="error"] {{ color: {now.error}; }}
        [tone="heading"] {{ color: {now.muted}; font-weight: 600; }}
        [tone="title"] {{ font-size: 20pt; font-weight: 600; }}
        [tone="strong"] {{ font-weight: 600; }}
        #card {{ background: {now.base}; border: 1px solid {now.line}; border-radius: 6px; }}
        #page, QScrollArea {{ background: {now.base}; border: none; }}
        #dropzone {{ background: {now.base}; border: 2px dashed {now.line}; border-radius: 14px; }}
        #row {{ border-top: 1px solid {now.window}; }}
        QPushButton {{
            background: {now.base}; border: 1px solid {now.line}; border-radius: 5px; padding: 4px 12px;
        }}
        QPushButton:hover, QPushButton:focus {{ border-color: {now.accent}; }}
        QPushButton::menu-indicator, QComboBox::down-arrow {{ image: url({chevron}); width: 11px; height: 11px; }}
        QPushButton::menu-indicator {{ subcontrol-position: right center; right: 6px; }}
        QComboBox {{ background: {now.base}; border: 1px solid {now.line}; border-radius: 4px; padding: 3px 6px; }}
        QComboBox::drop-down {{ border: none; width: 22px; }}
        QComboBox:focus {{ border-color: {now.accent}; }}
        QCheckBox::indicator, QRadioButton::indicator {{
            width: 13px; height: 13px; border: 1px solid {now.muted}; border-radius: 3px; background: {now.base};
        }}
        QRadioButton::indicator {{ border-radius: 7px; }}
        QCheckBox::indicator:checked, QRadioButton::indicator:checked {{
            background: {now.accent}; border-color: {now.accent}; image: url({tick});
        }}
        QCheckBox:focus, QRadioButton:focus {{ color: {now.accent}; }}
        QScrollBar {{ background: {now.base}; }}
        QScrollBar:vertical {{ width: 11px; }}
        QScrollBar:horizontal {{ height: 11px; }}
        QScrollBar::handle {{ background: {now.line}; border-radius: 3px; margin: 2px; }}
        QScrollBar::handle:vertical {{ min-height: 24px; }}
        QScrollBar::handle:horizontal {{ min-width: 24px; }}
        QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
        QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
        QPushButton#primary {{ background: {now.accent}; border-color: {now.accent}; color: white; font-weight: 600; }}
        QPushButton#primary:focus {{ border-color: {now.text}; }}
        QPushButton#primary:disabled {{ background: {now.line}; border-color: {now.line}; color: {now.muted}; }}
        QPushButton#link, QPushButton#group {{ background: none; border: 1px solid transparent; text-align: left; }}
        QPushButton#link {{ color: {now.accent}; padding: 0 2px; }}
        QPushButton#group {{ background: {now.window}; font-weight: 600; padding: 5px 8px; }}
        QPushButton#link:focus, QPushButton#group:focus {{ border-color: {now.accent}; }}
        QLineEdit {{ background: {now.base}; border: 1px solid {now.line}; border-radius: 4px; padding: 3px; }}
        QLineEdit:focus {{ border-color: {now.accent}; }}
        QAbstractItemView QLineEdit {{ padding: 0; border-radius: 0; }}
        QTreeView, QTableView, QListView, QTextEdit, QPlainTextEdit {{ border: none; background: {now.base}; }}
        QTreeView, QTableView {{ selection-background-color: {selected}; selection-color: {now.text}; }}
        QTableView {{ gridline-color: {now.line}; }}
        QTreeView::item {{ padding: 2px 0; }}
        QHeaderView::section {{
            background: {now.base}; color: {now.muted}; border: none; border-bottom: 1px solid {now.line}; padding: 3px;
        }}
        QSplitter::handle {{ background: none; }}
        QTabWidget::pane {{ border: none; }}
        QTabBar::tab {{ color: {now.muted}; padding: 3px 10px; border-bottom: 2px solid transparent; }}
        QTabBar::tab:selected {{ color: {now.text}; border-color: {now.accent}; }}
    """
