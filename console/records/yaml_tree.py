"""Parsing YAML into nodes that know where their text is, and into the plain values that they stand for.

YAML's own rules would turn the id `007` into 7, the word `no` into false and the time `12:30` into 750. Here a plain
value stays text, unless JSON would spell it in the same way. The tree is built from the parser's events, since PyYAML's
own builder overflows the C stack on deep nesting.
"""

import re
from typing import Any

import yaml
from msgspec import Struct, field

from console.records.faults import MOST_VALUES

DEEPEST = 200
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(\.[0-9]+)?")
_MERGE_KEY = "<<"


class YamlNode(Struct, gc=False):
    """A value, and the offsets of its text in characters."""

    value: Any
    start: int
    end: int
    style: str = ""  # a scalar's quote, | or >; "[" for a collection in brackets
    is_shared: bool = False  # it has an anchor or is an alias, so a change to it would show elsewhere
    children: "dict[Any, YamlNode]" = field(default_factory=dict)  # by key or index
    key: "YamlNode | None" = None  # in a mapping
    size: int = 1  # how many values it stands for, with its aliases written out


def parse_yaml(text: str) -> YamlNode:
    """Parse YAML that has no byte-order mark. Several documents give a list of them. Raises ValueError."""
    builder = _TreeBuilder()
    try:
        for event in yaml.parse(text, _LOADER):
            builder.add(event)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{line}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    return builder.result()


def plain_value(text: str) -> Any:
    """Return what a scalar with no quotes stands for."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    value = float(text) if number[1] else int(text)
    return value if str(value) == text else text


class _TreeBuilder:
    """Builds nodes from a parser's events."""

    def __init__(self) -> None:
        self._documents = YamlNode([], 0, 0, style="---")
        self._open = [self._documents]
        self._keys: list[YamlNode | None] = [None]  # for each open node, a key that is waiting for its value
        self._anchors: dict[str, YamlNode] = {}
        self._open_anchors: list[str | None] = []

    def result(self) -> YamlNode:
        """Return the only document, or a list of all those that are not empty."""
        documents = [node for node in self._documents.children.values() if node.value is not None]
        if not documents:
            raise ValueError("it has only comments")
        if len(documents) == 1:
            return documents[0]
        return YamlNode([node.value for node in documents], 0, 0, "---", children=dict(enumerate(documents)))

    def add(self, event: Any) -> None:
        """Take in the next event."""
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.ScalarEvent):
            is_key = isinstance(self._open[-1].value, dict) and self._keys[-1] is None
            value = event.value if event.style or is_key else plain_value(event.value)
            self._finish(YamlNode(value, start, end, event.style or ""), event.anchor, event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._begin(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = self._open.pop()
            self._keys.pop()
            if node.style:  # a block ends with its last value, and not where the next token is
                node.end = end
            self._finish(node, self._open_anchors.pop(), event)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"*{event.anchor} has no anchor before it")
            target = self._anchors[event.anchor]
            self._finish(YamlNode(target.value, start, end, is_shared=True, size=target.size), None, event)

    def _begin(self, event: Any) -> None:
        if len(self._open) > DEEPEST:
            raise ValueError("nested too deeply")
        value: Any = [] if isinstance(event, yaml.SequenceStartEvent) else {}
        start = event.start_mark.index
        self._open.append(YamlNode(value, start, start, "[" if event.flow_style else ""))
        self._keys.append(None)
        self._open_anchors.append(event.anchor)

    def _finish(self, node: YamlNode, anchor: str | None, event: Any) -> None:
        """Add a whole node to the collection that is open."""
        if anchor:
            node.is_shared = True
            self._anchors[anchor] = node
        parent, key = self._open[-1], self._keys[-1]
        parent.end = node.end
        parent.size += node.size
        if parent.size > MOST_VALUES:
            raise ValueError(f"it stands for more than {MOST_VALUES:,} values")
        if isinstance(parent.value, list):
            parent.children[len(parent.value)] = node
            parent.value.append(node.value)
        elif key is None:
            self._keys[-1] = node
        else:
            self._keys[-1], node.key = None, key
            _add_member(parent, str(key.value), node, line=event.start_mark.line + 1)


def _add_member(mapping: YamlNode, key: str, node: YamlNode, line: int) -> None:
    """Add a key and its value to a mapping. A key that is there twice is refused, since either may be the truth."""
    if key in mapping.children:
        raise ValueError(f'the key "{key}" is there twice, near line {line}')
    mapping.children[key] = node
    merged = node.value if isinstance(node.value, list) else [node.value]
    if key == _MERGE_KEY and all(isinstance(each, dict) for each in merged):
        for each in merged:
            mapping.value.update({name: value for name, value in each.items() if name not in mapping.value})
    else:
        mapping.value[key] = node.value
