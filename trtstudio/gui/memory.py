"""What the window remembers between runs. A value that is missing or garbled gives the default."""

from PySide6.QtCore import QByteArray, QSettings

from trtstudio.folders import config_folder

FORMAT = 1
_MOST_RECENT = 8


class Memory:
    def __init__(self) -> None:
        self._store = QSettings(str(config_folder() / "window.ini"), QSettings.Format.IniFormat)

    def text(self, key: str) -> str:
        value = self._store.value(key)
        return value if isinstance(value, str) else ""

    def blob(self, key: str) -> QByteArray:
        value = self._store.value(key)
        return value if isinstance(value, QByteArray) else QByteArray()

    def keep(self, key: str, value: str | QByteArray) -> None:
        self._store.setValue("format", FORMAT)
        self._store.setValue(key, value)
        self._store.sync()

    def recent(self, key: str) -> list[str]:
        return list(filter(None, self.text(key).split("\n")))

    def add_recent(self, key: str, item: str) -> None:
        self.keep(key, "\n".join(list(dict.fromkeys([item, *self.recent(key)]))[:_MOST_RECENT]))
