"""The tree of cache files. It is changed in place and in short slices, so selection survives and nothing freezes."""

import time
from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import QLocale, QModelIndex, QPersistentModelIndex, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget, QTreeWidgetItem

from trtstudio.gui.file_rows import Group, Row
from trtstudio.gui.theme import tone_colour
from trtstudio.text import age_text, size_text

_NAME, _BADGE, _SIZE, _AGE = range(4)
_KEY = Qt.ItemDataRole.UserRole
_SHOWN = Qt.ItemDataRole.DisplayRole
_SLICE_SECONDS = 0.012
_OPEN_UP_TO = 200
Index = QModelIndex | QPersistentModelIndex


class BadgeDelegate(QStyledItemDelegate):
    def displayText(self, value: Any, locale: QLocale | QLocale.Language) -> str:
        return ""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if not (text := index.data()):
            return
        colour = QColor(tone_colour(text))
        pill = QRectF(option.rect).adjusted(2, 2, 0, -2)
        pill.setWidth(min(option.fontMetrics.horizontalAdvance(text) + 14, pill.width()))
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), 36))
        painter.drawRoundedRect(pill, pill.height() / 2, pill.height() / 2)
        painter.setPen(colour)
        painter.drawText(pill, Qt.AlignmentFlag.AlignCenter, text)
        painter.restore()


# Sizes and times are stored as numbers, so that Qt sorts them without calling into Python.
class _SizeDelegate(QStyledItemDelegate):
    def displayText(self, value: Any, locale: QLocale | QLocale.Language) -> str:
        return size_text(value)


class _AgeDelegate(QStyledItemDelegate):
    def displayText(self, value: Any, locale: QLocale | QLocale.Language) -> str:
        return age_text(time.time() + value)


class FileTree(QTreeWidget):
    settled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Cache files")
        self.setHeaderLabels(["Name", "Verdict", "Size", "Age"])
        self.setUniformRowHeights(True)
        self.setIndentation(14)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        columns = {
            _BADGE: (BadgeDelegate, "other-runtime"),
            _SIZE: (_SizeDelegate, "888 MB"),
            _AGE: (_AgeDelegate, "88 min"),
        }
        for at, (delegate, widest) in columns.items():
            self.setItemDelegateForColumn(at, delegate(self))
            self.setColumnWidth(at, self.fontMetrics().horizontalAdvance(widest) + (18 if at == _BADGE else 12))
        self.setSortingEnabled(True)
        self.sortByColumn(_NAME, Qt.SortOrder.AscendingOrder)
        self.groups: dict[str, Group] = {}
        self._group_items: dict[str, QTreeWidgetItem] = {}
        self._items: dict[str, dict[str, tuple[QTreeWidgetItem, Row]]] = {}
        self._complete: dict[str, Group] = {}
        self._was_open: dict[str, bool] = {}
        self._reselect: set[str] = set()
        self._steps: Iterator[None] = iter(())
        self._slices = QTimer(self, interval=0)
        self._slices.timeout.connect(self._work)
        ages = QTimer(self, interval=30_000)
        ages.timeout.connect(self.viewport().update)
        ages.start()

    @property
    def is_settled(self) -> bool:
        return not self._slices.isActive()

    def selected_keys(self) -> list[str]:
        return [item.data(_NAME, _KEY) for item in self.selectedItems()]

    def selected_files(self) -> list[str]:
        return [at for key in self.selected_keys() for at in (self.groups[key].files if key in self.groups else [key])]

    def select(self, location: str) -> None:
        """Now, or as soon as the file is listed."""
        self.clearSelection()
        self._reselect = {location}
        for items in self._items.values():
            if location in items:
                self._restore_selection(location, items[location][0])

    def show_groups(self, groups: dict[str, Group]) -> None:
        self.groups, self._steps = groups, self._changes(groups)
        self._slices.start()
        self._work()

    def _work(self) -> None:
        deadline = time.monotonic() + _SLICE_SECONDS
        for _ in self._steps:
            if time.monotonic() > deadline:
                return
        self._slices.stop()
        self.settled.emit()

    def _changes(self, groups: dict[str, Group]) -> Iterator[None]:
        for key in list(self._items):
            if self._complete.get(key) != groups.get(key) or key not in groups:
                self._complete.pop(key, None)
                yield from self._remove(key, groups.get(key))
        is_small = sum(len(group.files) for group in groups.values()) <= _OPEN_UP_TO
        for key, group in groups.items():
            if key not in self._complete:
                yield from self._update(key, group, is_small or group.row.badge in ("expected", "building"))
                self._complete[key] = group

    def _remove(self, key: str, group: Group | None) -> Iterator[None]:
        parent, items = self._group_items[key], self._items[key]
        gone = items.keys() - (group.files.keys() if group else set())
        # A file that moves to another group, once it is traced, stays selected.
        self._reselect |= gone.intersection(self.selected_keys()) if gone else set()
        if group is None:
            self._was_open[key] = parent.isExpanded()
            self.invisibleRootItem().removeChild(parent)
            del self._group_items[key], self._items[key]
            yield
        for location in gone if group else ():
            parent.removeChild(items.pop(location)[0])
            yield

    def _update(self, key: str, group: Group, should_open: bool) -> Iterator[None]:
        if key not in self._items:
            parent = _new_item(key, group.row)
            bold = QFont()
            bold.setWeight(QFont.Weight.DemiBold)
            parent.setFont(_NAME, bold)
            self.addTopLevelItem(parent)
            parent.setExpanded(self._was_open.get(key, should_open))
            self._group_items[key], self._items[key] = parent, {}
        parent, items = self._group_items[key], self._items[key]
        _fill(parent, group.row)
        for location, row in group.files.items():
            if location not in items:
                parent.addChild(item := _new_item(location, row))
                items[location] = item, row
                self._restore_selection(location, item)
                yield
            elif items[location][1] != row:
                _fill(items[location][0], row, items[location][1])
                items[location] = items[location][0], row
                yield

    def _restore_selection(self, location: str, item: QTreeWidgetItem) -> None:
        if location in self._reselect:
            self._reselect.remove(location)
            item.setSelected(True)
            self.scrollToItem(item)


def _new_item(key: str, row: Row) -> QTreeWidgetItem:
    item = QTreeWidgetItem([row.name, row.badge])
    item.setData(_NAME, _KEY, key)
    _fill(item, row, Row(row.name, row.badge, 0, 0))
    return item


def _fill(item: QTreeWidgetItem, row: Row, old: Row | None = None) -> None:
    if not old or old.badge != row.badge:
        item.setText(_BADGE, row.badge)
    if not old or old[2:] != row[2:]:
        item.setData(_SIZE, _SHOWN, None if row.size is None else float(row.size))
        item.setData(_AGE, _SHOWN, None if row.modified is None else -row.modified)
