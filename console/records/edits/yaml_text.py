"""Changing values in YAML text, and moving entries between its lists, leaving all the other bytes as they are."""

import json
import re
from collections.abc import Mapping, Sequence

from console.records.edits.brackets import Bracketed, with_replaced
from console.records.edits.update import NewValues
from console.records.rows import Address
from console.records.yaml_tree import YamlNode, parse_yaml, plain_value

_BYTE_ORDER_MARK = "\ufeff"
_SAFE_WITHOUT_QUOTES = r"[^\W\d][\w.-]*(?: [\w.-]+)*"
_OTHER_PARSERS_BOOLEANS = ("y", "n", "yes", "no", "on", "off")

Replacement = tuple[int, int, str]


def with_values(data: bytes, values: Mapping[Address, NewValues]) -> bytes:
    """Return YAML with new values in the records at these addresses. Raises ValueError if one can't be changed."""
    source = _YamlText(data)
    pairs = ((address, column, value) for address, new in values.items() for column, value in new.items())
    return source.encoded([source.setting((*address, *column), value) for address, column, value in pairs])


def with_moved(data: bytes, addresses: Sequence[Address], destination: Address) -> bytes:
    """Return YAML with these members of one collection at the end of another."""
    source = _YamlText(data)
    origin, target = source.node_at(addresses[0][:-1]), source.node_at(destination)
    members = [origin.children[address[-1]] for address in addresses]
    return source.encoded([*source.removing(origin, members), *source.appending(target, origin, members)])


class _YamlText:
    """A file's text and its nodes, which works out the replacements for each kind of change."""

    def __init__(self, data: bytes) -> None:
        whole = data.decode()
        self._text = whole.removeprefix(_BYTE_ORDER_MARK)  # which the parser's offsets would count wrongly
        self._mark = whole[: len(whole) - len(self._text)]
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._root = parse_yaml(self._text)

    def encoded(self, replacements: Sequence[Replacement]) -> bytes:
        """Return the file's bytes after these replacements."""
        return (self._mark + with_replaced(self._text, replacements)).encode()

    def node_at(self, address: Address) -> YamlNode:
        """Return the node at an address that the document has."""
        node, rest = self._deepest(address)
        if rest:
            raise ValueError(f"{rest[0]} comes from an anchor; edit it by hand")
        return node

    def _deepest(self, address: Address) -> tuple[YamlNode, Address]:
        """Follow an address as far as the text has it. Return the last node, and the keys that are left."""
        node = self._root
        for position, key in enumerate(address):
            child = node.children.get(int(key) if isinstance(node.value, list) else key)
            if child is None:
                return node, address[position:]
            if child.is_shared:
                raise ValueError(f"{key} has an anchor or is an alias, so other values would change; edit it by hand")
            node = child
        return node, ()

    def setting(self, address: Address, value: object) -> Replacement:
        """Return the replacement that sets one value, adding its key if that is missing."""
        node, missing = self._deepest(address)
        for key in reversed(missing[1:]):
            value = {key: value}
        if missing and isinstance(node.value, dict):
            return self._adding_key(node, f"{_spell(missing[0])}: {_spell(value)}")
        if node.style in ("|", ">") or node.children:
            raise ValueError(f"{address[-1]} is a block, and not a word; edit it by hand")
        spelled = _spell({missing[0]: value} if missing else value, node.style)
        is_absent = node.start == node.end
        return node.start, node.end, f" {spelled}" if is_absent else spelled

    def _adding_key(self, mapping: YamlNode, member: str) -> Replacement:
        """Return the replacement that adds `key: value` at the end of a mapping."""
        if mapping.style and not mapping.children:
            return mapping.end - 1, mapping.end - 1, member
        last = list(mapping.children.values())[-1]
        if mapping.style:
            return last.end, last.end, f", {member}"
        indent = " " * self._column(_start_of(last))
        return self._adding_lines(last, f"{indent}{member}{self._newline}")

    def _adding_lines(self, after: YamlNode, lines: str) -> Replacement:
        """Return the replacement that puts whole lines below the last line of a node."""
        end = self._line_end(after.end)
        if self._text[end - 1] != "\n":
            lines = self._newline + lines.removesuffix(self._newline)
        return end, end, lines

    def removing(self, origin: YamlNode, members: Sequence[YamlNode]) -> list[Replacement]:
        """Return the replacements that take members out of a collection."""
        if origin.style:
            moved = set(map(id, members))
            positions = {index for index, child in enumerate(origin.children.values()) if id(child) in moved}
            return [(origin.start, origin.end, self._bracketed(origin).without(positions))]
        replacements = [(*self._lines_of(member), "") for member in members]
        if len(members) == len(origin.children):  # a key with nothing under it would be null, and not a list
            colon = self._after_colon(origin)
            replacements.append((colon, colon, " []" if isinstance(origin.value, list) else " {}"))
        return replacements

    def appending(self, target: YamlNode, origin: YamlNode, members: Sequence[YamlNode]) -> list[Replacement]:
        """Return the replacements that add another collection's members at the end of one, in its own style."""
        if target.children and not target.style:
            last = list(target.children.values())[-1]
            return [self._adding_lines(last, self._as_lines(origin, members, self._indent_of(last)))]
        if not target.children and not origin.style:
            lines = self._as_lines(origin, members, self._indent_of(members[0]))
            return [(self._after_colon(target), target.end, ""), self._adding_lines(target, lines)]
        into = self._bracketed(target)
        like = self._bracketed(origin) if origin.style else into
        text = into.extended([self._on_one_line(origin, member) for member in members], like)
        return [(target.start, target.end, f" {text}" if target.start == target.end else text)]

    def _as_lines(self, origin: YamlNode, members: Sequence[YamlNode], indent: int) -> str:
        """Return members as the lines of a block that is indented this far."""
        if origin.style:
            dash = "- " if isinstance(origin.value, list) else ""
            return "".join(f"{' ' * indent}{dash}{self._on_one_line(origin, each)}{self._newline}" for each in members)
        texts = (self._text[slice(*self._lines_of(member))] for member in members)
        lines = "".join(text if text.endswith("\n") else text + self._newline for text in texts)
        return re.sub(rf"(?m)^ {{{self._indent_of(members[0])}}}(?=[^\r\n])", " " * indent, lines)

    def _on_one_line(self, origin: YamlNode, member: YamlNode) -> str:
        """Return a member as it can be written inside brackets."""
        text = self._text[_start_of(member) : member.end]
        if origin.style or (member.key is None and re.fullmatch(r"[\w./@-]+|[\"'{].*", text)):
            return text
        value = json.dumps(member.value, ensure_ascii=False)
        return value if member.key is None else f"{_spell(member.key.value)}: {value}"

    def _bracketed(self, node: YamlNode) -> Bracketed:
        spans = [(_start_of(child), child.end) for child in node.children.values()]
        return Bracketed.of(self._text, node.start, node.end, spans)

    def _lines_of(self, member: YamlNode) -> tuple[int, int]:
        """Return where the whole lines of a block's member start and end."""
        first = _start_of(member) if member.key else self._text.rindex("-", 0, member.start)
        return first - self._column(first), self._line_end(member.end)

    def _indent_of(self, member: YamlNode) -> int:
        line = self._text[slice(*self._lines_of(member))]
        return len(line) - len(line.lstrip(" "))

    def _after_colon(self, node: YamlNode) -> int:
        assert node.key is not None  # a status list is the value of its name
        return self._text.index(":", node.key.end) + 1

    def _column(self, offset: int) -> int:
        return offset - self._text.rfind("\n", 0, offset) - 1

    def _line_end(self, offset: int) -> int:
        """Return the offset after the newline of the line on which a node ends. A block scalar includes its own."""
        return self._text.find("\n", offset - 1) + 1 or len(self._text)


def _start_of(member: YamlNode) -> int:
    """Return where a member of a collection starts, which in a mapping is at its key."""
    return (member.key or member).start


def _spell(value: object, style: str = "") -> str:
    """Spell a value on one line. Text keeps the quotes that `style` gives, and otherwise has them only if it must."""
    if isinstance(value, str) and style == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, str) and not style and _needs_no_quotes(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _needs_no_quotes(text: str) -> bool:
    is_word = re.fullmatch(_SAFE_WITHOUT_QUOTES, text) and text.lower() not in _OTHER_PARSERS_BOOLEANS
    return bool(is_word) and plain_value(text) == text
