"""A Griffe extension for the reference: it hides internal members, and links public names."""

import re
from collections.abc import Iterator
from typing import Any

import griffe

INTERNAL_MARKER = "Internal:"
PUBLIC_CONSTRUCTORS = {"Costs", "Files", "Monitor", "CostClassifier", "CertifiedRegressor"}
OPAQUE_CLASSES = {"Loss"}
# These are also the names of parameters or attributes, so they are not always references.
AMBIGUOUS_NAMES = {"average", "constraints", "losses", "regret", "transfer"}
CODE_SPAN = re.compile(r"``([A-Za-z_][\w.]*)``")


def iter_objects(parent: griffe.Object) -> Iterator[griffe.Object]:
    for member in list(parent.members.values()):
        if isinstance(member, griffe.Object):
            yield member
            yield from iter_objects(member)


class ReferenceExtension(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        public_names = set(map(str, pkg.exports or ())) - AMBIGUOUS_NAMES

        def link_name(match: re.Match[str]) -> str:
            name = match[1]
            is_public = name.partition(".")[0] in public_names
            return f"[`{name}`][costbound.{name}]" if is_public else match[0]

        for member in iter_objects(pkg):
            parent, docstring = member.parent, member.docstring
            assert parent is not None
            is_marked = docstring is not None and docstring.value.startswith(INTERNAL_MARKER)
            is_internal = is_marked or parent.name in OPAQUE_CLASSES
            is_hidden_constructor = (
                member.name == "__init__" and parent.name not in PUBLIC_CONSTRUCTORS
            )
            if parent.is_class and (is_internal or is_hidden_constructor):
                del parent.members[member.name]
            elif docstring is not None:
                docstring.value = CODE_SPAN.sub(link_name, docstring.value)
