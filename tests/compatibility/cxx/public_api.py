"""What C++ headers promise, as lines of a record.

clang finds the declarations, and each line is made of their text. So it depends neither on the
machine nor on how clang prints a type. What a later release may change is left out: the names of
parameters, bodies, private members, the namespace `detail`, and members marked "Internal".
"""

import json
import re
import subprocess

FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}
TEMPLATES = {"FunctionTemplateDecl", "ClassTemplateDecl", "TypeAliasTemplateDecl"}
PARAMETERS = {"TemplateTypeParmDecl", "NonTypeTemplateParmDecl"}
# Any other kind of declaration is an error, so that none goes unrecorded.
WITHOUT_A_PROMISE = {"CXXDestructorDecl", "FriendDecl", "StaticAssertDecl", "UsingDecl"}
WITHOUT_A_PROMISE |= {"ClassTemplateSpecializationDecl", "ConstructorUsingShadowDecl"}


def children(node, *kinds):
    return [x for x in node.get("inner", []) if not kinds or x.get("kind") in kinds]


def declarations(node):
    return [x for x in children(node) if x["kind"].endswith("Decl") and not x.get("isImplicit")]


def is_internal(node):
    text = [
        part.get("text", "")
        for comment in children(node, "FullComment")
        for paragraph in children(comment)
        for part in children(paragraph)
    ]
    return "".join(text).strip().startswith("Internal")


def templated(node):
    """The declaration in a template, and the template's parameters."""
    if node["kind"] not in TEMPLATES:
        return node, []
    inside = next(x for x in declarations(node) if x["kind"] not in PARAMETERS)
    return inside, [x for x in declarations(node) if x["kind"] in PARAMETERS]


class Headers:
    def __init__(self, clang, source, includes=()):
        """Parses the namespace `tenon` in `source`, once its macros are expanded."""
        command = [clang, "-std=c++20", "-w", "-xc++", "-", *(f"-I{path}" for path in includes)]
        run = {"check": True, "stdout": subprocess.PIPE}
        self.source = subprocess.run([*command, "-E", "-C"], input=source.encode(), **run).stdout
        dump = ["-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=tenon"]
        text = subprocess.run([*command, *dump], input=self.source, **run).stdout.decode()
        # Each (namespace, declaration) at namespace scope.
        self.declared = []
        for part in re.split(r"(?m)^(?=\{$)", text)[1:]:
            if (node := json.loads(part))["kind"] == "NamespaceDecl":
                self._gather("", node)
        self.classes = {
            f"{scope}{node['name']}": node
            for scope, node in self.declared
            if node["kind"] not in WITHOUT_A_PROMISE and "completeDefinition" in templated(node)[0]
        }

    def _gather(self, scope, namespace):
        for node in declarations(namespace):
            if node["kind"] == "NamespaceDecl":
                self._gather(f"{scope}{node['name']}::", node)
            else:
                self.declared.append((scope, node))

    def promises(self):
        # How a type is qualified is a matter of where it is written.
        namespaces = {"tenon"} | {name for scope, _ in self.declared for name in scope.split("::")}
        qualifier = rf"(?<![\w:])(?:::)?(?:(?:{'|'.join(namespaces - {''})})::)+"
        self._qualifier = re.compile(qualifier)
        # The first public name of each class in `detail`.
        self._aliases = {}
        lines = []
        for scope, node in self.declared:
            if "detail::" not in scope:
                lines += self._promises(scope, node)
        for hidden, alias in self._aliases.items():
            lines = [line.replace(hidden, alias) for line in lines]
        return set(lines)

    def hidden_types(self):
        """Those that only the namespace `detail` has, and so no promise may mention."""
        names = {False: set(), True: set()}
        for scope, node in self.declared:
            if templated(node)[0]["kind"] in ("CXXRecordDecl", "TypeAliasDecl"):
                names["detail::" in scope].add(node["name"])
        return names[True] - names[False]

    def _text(self, start, end):
        text = re.sub(r"//.*|(?m:^#.*)|\[\[\w+\]\]|\binline\b", "", self.source[start:end].decode())
        text = re.sub(r"(?<=[(<{]) | (?=[)>}])", "", " ".join(text.split()))
        return self._qualifier.sub("", text)

    def _whole(self, node):
        return self._text(_begin(node), _end(node))

    def _before_name(self, node):
        return self._text(_begin(node), node["loc"]["offset"])

    def _after_name(self, node):
        return self._text(node["loc"]["offset"] + node["loc"]["tokLen"], _end(node))

    def _promises(self, scope, declaration):
        node, parameters = templated(declaration)
        kind, name = node["kind"], f"{scope}{node.get('name')}"
        head = f"template <{', '.join(map(self._whole, parameters))}> " if parameters else ""
        if is_internal(declaration) or is_internal(node) or kind in WITHOUT_A_PROMISE:
            return []
        if kind in FUNCTIONS:
            return self._function(scope, head, node)
        if kind == "CXXRecordDecl":
            return self._class(name, head, node) if node.get("completeDefinition") else []
        if kind == "TypeAliasDecl":
            target = self._after_name(node).removeprefix("= ")
            if not self._hidden_class(target):
                return [f"{name}: {head}alias of {target}"]
            self._aliases.setdefault(target, node["name"])
            return self._through(target, lambda hidden: self._class(name, head, hidden))
        if kind == "EnumDecl":
            values = enumerate(children(node, "EnumConstantDecl"))
            return [f"{name}::{self._whole(value)}: enumerator {i}" for i, value in values]
        if kind == "VarDecl":
            return [f"{name}: {self._before_name(node)} {self._after_name(node)}".strip()]
        if kind == "ConceptDecl":
            return [f"{name}: concept"]
        raise NotImplementedError(f"{name} is a {kind}, for which there is no line")

    def _function(self, scope, head, node):
        """A line for each number of arguments, so that one with a default may be added."""
        if node.get("explicitlyDeleted"):
            return []
        is_constructor = node["kind"] == "CXXConstructorDecl"
        name = scope + (scope.split("::")[-2] if is_constructor else node["name"])
        qualifiers = re.search(r"\)((?: const| &| noexcept)*)[^)]*$", node["type"]["qualType"])[1]
        if "explicitlyDefaulted" in node:
            qualifiers = qualifiers.removesuffix(" noexcept")  # which clang may have inferred
        result = f"{self._before_name(node)}{' constructor' * is_constructor}".strip()
        ending = f"{qualifiers}: {head}{result}{' = 0' * node.get('pure', False)}"
        types, forms = [], [""]
        for parameter in children(node, "ParmVarDecl"):
            is_named = "name" in parameter
            types.append(self._before_name(parameter) if is_named else self._whole(parameter))
            if "init" in parameter:
                forms.append(f"{', '.join(types)} {self._after_name(parameter)}")
            else:
                forms = [", ".join(types)]
        return [f"{name}({form}){ending}" for form in forms]

    def _class(self, name, head, node):
        members = [templated(member)[0] for member in declarations(node)]
        # These two would break a program, though they look like additions.
        pure = sum("pure" in member for member in members)
        line = f"{name}: {head}class" + f", pure virtual functions: {pure}" * (pure > 0)
        is_copy = re.compile(rf"\(const [\w:]*{node['name']}\b")
        deleted = [x["type"]["qualType"] for x in members if x.get("explicitlyDeleted")]
        line += ", not copyable" * any(map(is_copy.search, deleted))
        return [line, *self._members(name, node)]

    def _members(self, name, node, with_constructors=True):
        lines, access = [], "public" if node["tagUsed"] == "struct" else "private"
        is_hidden = self._hidden_class(node["name"]) is not None
        for index, base in enumerate(node.get("bases", [])):
            if base["access"] == "public":
                lines += self._base(name, node, index)
        fields = children(node, "FieldDecl")
        for member in declarations(node):
            if member["kind"] == "AccessSpecDecl":
                access = member["access"]
            elif member in fields and access == "private":
                if name.endswith("Options") and member.get("hasInClassInitializer"):
                    value = self._after_name(member).removeprefix("= ")
                    value = re.sub(r"^[({](.+)[)}]$", r"\1", value)
                    lines.append(f"{name}::{member['name'].rstrip('_')}: starts as {value}")
            elif member in fields:
                is_aggregate = node["definitionData"].get("isAggregate") and not is_hidden
                place = f"field {fields.index(member)}" if is_aggregate else "field"
                # Of `Tensor weight, bias`, only the first has the type before it.
                first = next(field for field in fields if _begin(field) == _begin(member))
                text = f"{self._before_name(first)} {self._after_name(member)}".strip()
                lines.append(f"{name}::{member['name']}: {place}, {text}")
            elif access == "public" or (access == "protected" and not is_hidden):
                if templated(member)[0]["kind"] == "CXXConstructorDecl" and not with_constructors:
                    continue
                note = " (protected)" * (access == "protected")
                lines += [line + note for line in self._promises(f"{name}::", member)]
        return lines

    def _base(self, name, node, index):
        base = self._qualifier.sub("", node["bases"][index]["type"]["qualType"])
        inherits = bool(children(node, "UsingDecl"))
        if self._hidden_class(base):
            return self._through(base, lambda hidden: self._members(name, hidden, inherits))
        return [f"{name}: derives from {base}{', with its constructors' * inherits}"]

    def _hidden_class(self, spelling):
        return self.classes.get(f"detail::{spelling.partition('<')[0]}")

    def _through(self, spelling, lines_of):
        """A class in `detail` that a public name stands for, or derives from, is promised too."""
        node, parameters = templated(self._hidden_class(spelling))
        lines = lines_of(node)
        arguments = re.findall(r"(?:[^,<> ]|<[^<>]*>)+", spelling.partition("<")[2][:-1])
        for parameter, argument in zip(parameters, arguments, strict=True):
            lines = [re.sub(rf"\b{parameter['name']}\b", argument, line) for line in lines]
        return lines


def _begin(node):
    return node["range"]["begin"]["offset"]


def _end(node):
    return node["range"]["end"]["offset"] + node["range"]["end"]["tokLen"]
