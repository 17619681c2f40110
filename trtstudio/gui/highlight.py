"""Colours code in a text box."""

from pygments.lexers import get_lexer_for_filename
from pygments.token import Token
from PySide6.QtGui import QColor, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from trtstudio.gui.theme import colours


def show_code(box: QPlainTextEdit, code: str, file_name: str) -> None:
    now = colours()
    tints = {Token.Comment.Preproc: now.accent, Token.Comment: now.muted, Token.String: now.good}
    tints |= {Token.Keyword: now.accent, Token.Number: now.warning, Token.Name.Tag: now.accent}
    # Protobuf's text format has no lexer, and Python's takes its strings, numbers and comments alike.
    lexer = get_lexer_for_filename(file_name.replace(".pbtxt", ".py").replace(".h", ".cpp"))
    scrolled = box.verticalScrollBar().value()
    box.clear()
    cursor = QTextCursor(box.document())
    cursor.beginEditBlock()
    for _, kind, text in lexer.get_tokens_unprocessed(code):
        style = QTextCharFormat()
        style.setForeground(QColor(next((tint for token, tint in tints.items() if token in kind.split()), now.text)))
        cursor.insertText(text, style)
    cursor.endEditBlock()
    box.moveCursor(QTextCursor.MoveOperation.Start)
    box.verticalScrollBar().setValue(scrolled)
