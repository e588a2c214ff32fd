"""Which files of a repository a file imports. Each language has a module, and `links.py` has their table."""

import posixpath
import re
from typing import NamedTuple

from tree_sitter import Node

from fim._syntax.import_paths import FOLDER_LIMIT, Paths, folders_above, join, normal
from fim._syntax.import_statements import ImportRules, Statement, find_statements
from fim._syntax.spans import parse

# --- The top-level names of standard libraries. They are written out, so that every machine resolves alike.

_PYTHON = """
    __future__ abc aifc annotationlib antigravity argparse array ast asynchat asyncio asyncore atexit audioop base64
    bdb binascii bisect builtins bz2 cProfile calendar cgi cgitb chunk cmath cmd code codecs codeop collections
    colorsys compileall compression concurrent configparser contextlib contextvars copy copyreg crypt csv ctypes
    curses dataclasses datetime dbm decimal difflib dis distutils doctest email encodings ensurepip enum errno
    faulthandler fcntl filecmp fileinput fnmatch fractions ftplib functools gc genericpath getopt getpass gettext
    glob graphlib grp gzip hashlib heapq hmac html http idlelib imaplib imghdr imp importlib inspect io ipaddress
    itertools json keyword lib2to3 linecache locale logging lzma mailbox mailcap marshal math mimetypes mmap
    modulefinder msilib msvcrt multiprocessing netrc nis nntplib nt ntpath nturl2path numbers opcode operator
    optparse os ossaudiodev pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath
    pprint profile pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random re readline reprlib
    resource rlcompleter runpy sched secrets select selectors shelve shlex shutil signal site smtpd smtplib sndhdr
    socket socketserver spwd sqlite3 sre_compile sre_constants sre_parse ssl stat statistics string stringprep
    struct subprocess sunau symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile termios textwrap this
    threading time timeit tkinter token tokenize tomllib trace traceback tracemalloc tty turtle turtledemo types
    typing unicodedata unittest urllib uu uuid venv warnings wave weakref webbrowser winreg winsound wsgiref xdrlib
    xml xmlrpc zipapp zipfile zipimport zlib zoneinfo
"""
_GO = """
    archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt
    go hash html image index io iter log maps math mime net os path plugin reflect regexp runtime slices sort
    strconv strings structs sync syscall testing text time unicode unique unsafe weak
"""
_C = """
    alloca assert byteswap complex ctype dirent dlfcn elf endian err errno error fcntl features fenv float fnmatch
    getopt glob grp iconv inttypes io langinfo libgen limits link locale malloc math memory netdb paths poll process
    pthread pwd regex sched search semaphore setjmp signal spawn stdalign stdarg stdatomic stdbool stddef stdint
    stdio stdlib string strings syslog termios threads time uchar unistd utime wchar wctype windows
"""

C = frozenset(f"{name}.h" for name in _C.split())
PYTHON = frozenset(_PYTHON.split())
GO = frozenset(_GO.split())
CSHARP = frozenset(["System", "Microsoft", "Windows"])


# --- The includes of C and C++. The compiler's search path is not known, so a path's ending stands for it.

_HEADER = re.compile(r'#[ \t]*+\w++[ \t]*+(?:"(?P<quoted>[^"\n]++)"|<(?P<angled>[^>\n]++)>)')


def c_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    header = _HEADER.match(statement.text(statement.node))
    if header is None:
        return []
    if header["quoted"]:
        found = _quoted(header["quoted"], path, paths)
    else:
        found = _angled(normal(header["angled"]), path, paths)
    return [found] if found else []


def _quoted(name: str, path: str, paths: Paths) -> str | None:
    beside = join(posixpath.dirname(path), name)
    if beside in paths and beside != path:
        return beside
    return _under(folders_above(path), name, path, paths) or paths.by_suffix.find(normal(name), near=path)


def _angled(name: str, path: str, paths: Paths) -> str | None:
    """`<time.h>` is the system's, unless the root or an `include` folder has it. `<tuple>` may be in a folder above."""
    if "/" in name:
        return _under(folders_above(path), name, path, paths) or paths.by_suffix.find(name, near=path)
    found = _under([""], name, path, paths) or paths.by_suffix.find(f"include/{name}", near=path)
    if found or name in C:
        return found
    if "." not in name:
        return _under(folders_above(path)[::-1], name, path, paths)
    return paths.by_suffix.find(name, near=path)


def _under(folders: list[str], name: str, path: str, paths: Paths) -> str | None:
    candidates = [join(folder, inner, name) for folder in folders for inner in ("", "include")]
    return paths.first(candidate for candidate in candidates if candidate != path)


C_RULES = ImportRules(
    re.compile(rb"#[ \t]*+(?:include|include_next|import)\b"), ("preproc_include", "preproc_call"), c_resolve
)


# --- C#'s `using`, by the custom that a namespace is a folder and a type is a file.


def csharp_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    parts = [child for child in statement.node.named_children if child.type != "comment"]
    name = statement.names(parts[-1]) if parts else []
    if not name:
        return []
    may_be_type = any(child.type in ("static", "=") for child in statement.node.children)
    if may_be_type:
        for folder in _folders(name[:-1], path, paths):
            file = join(folder, name[-1] + ".cs")
            if file in paths:
                return [file]
    for folder in _folders(name, path, paths):
        files = paths.in_folder(folder, ".cs")
        if files:
            return files
    return []


def _folders(namespace: list[str], path: str, paths: Paths) -> list[str]:
    """Where it may be, the likeliest first."""
    whole = paths.csharp_namespaces.find("/".join(namespace), near=path)
    if whole:
        return [whole.removesuffix("/")]
    if not namespace or namespace[0] in CSHARP:
        return []
    # A project's root namespace, of one or two parts, often has no folder.
    endings = [namespace[count:] for count in (1, 2) if namespace[count:]]
    return [join(folder, *ending) for ending in endings for folder in folders_above(path)]


CSHARP_RULES = ImportRules(re.compile(rb"using\b"), ("using_directive",), csharp_resolve)


# --- Go's imports. No path tells the module's name, so a package is the folder that its import path ends with.

_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "golang.org")  # host/owner/module
_VERSION = re.compile(r"v[0-9]+")


def go_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    files = []
    pending = [statement.node]
    while pending:
        node = pending.pop()
        if node.type == "import_spec":
            files += _package(statement.text(node.child_by_field_name("path"))[1:-1], path, paths)
        else:
            pending += reversed(node.named_children)
    return files


def _package(name: str, path: str, paths: Paths) -> list[str]:
    parts = name.split("/")
    if not name or parts[0] in GO:
        return []
    folders = folders_above(path)
    if parts[0] in (".", ".."):
        return paths.in_folder(join(folders[0], name), ".go")
    module_length = 3 if parts[0] in _HOSTS else 1
    endings = [f"vendor/{name}", name, *("/".join(parts[count:]) for count in range(module_length, len(parts)))]
    for ending in endings:
        for folder in folders:
            files = paths.in_folder(join(folder, ending), ".go")
            is_own_package = join(folder, ending) == folders[0] and not path.endswith("_test.go")
            if files and not is_own_package:
                return files
    return _root_package(parts, folders, paths)


def _root_package(parts: list[str], folders: list[str], paths: Paths) -> list[str]:
    """The module's own package is known by a file with its name, as `cobra.go` is."""
    name = parts[-2] if len(parts) > 1 and _VERSION.fullmatch(parts[-1]) else parts[-1]
    for folder in folders:
        is_module_root = folder == "" or join(folder, "go.mod") in paths
        namesake = join(folder, name + ".go")
        if is_module_root and namesake in paths:
            others = [file for file in paths.in_folder(folder, ".go") if file != namesake]
            return [namesake, *others][:FOLDER_LIMIT]
    return []


GO_RULES = ImportRules(re.compile(rb"import\b"), ("import_declaration",), go_resolve)


# --- Java's imports: a package is a folder, under any source root, and a class is a file.


def java_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    name = statement.names(statement.node)
    for count in range(len(name), 1, -1):  # what follows the class is a member, or a class within it
        found = paths.by_suffix.find("/".join(name[:count]) + ".java", near=path)
        if found:
            return [found]
    if not any(child.type == "asterisk" for child in statement.node.children):
        return []
    folder = paths.java_packages.find("/".join(name), near=path)
    return paths.in_folder(folder.removesuffix("/"), ".java") if folder else []


JAVA_RULES = ImportRules(re.compile(rb"import\b"), ("import_declaration",), java_resolve)


# --- The imports of JavaScript and TypeScript, as Node and the TypeScript compiler resolve them.

_TYPESCRIPT = (".ts", ".tsx", ".d.ts", ".mts", ".cts")
_JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs")
_SOURCES_OF = {
    ".js": (".ts", ".tsx", ".d.ts"),
    ".jsx": (".tsx",),
    ".mjs": (".mts", ".d.mts"),
    ".cjs": (".cts", ".d.cts"),
}
_PACKAGE_INDEXES = ("index", "src/index", "lib/index")  # where the `main` of a package.json usually points
_ROOT_ALIASES = ("@/", "~/")  # by custom, a project's `src` or its root


def javascript_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    source = _source(statement)
    if source is None or source.type not in ("string", "template_string"):
        return []
    name = statement.text(source)[1:-1].partition("?")[0]
    is_typescript = path.endswith(_TYPESCRIPT)
    is_folder = posixpath.basename(name) in ("", ".", "..")
    for target in _targets(name, path):
        candidates = [] if is_folder else _as_file(target, is_typescript)
        for index in _PACKAGE_INDEXES if join(target, "package.json") in paths else ("index",):
            candidates += _as_file(join(target, index), is_typescript)[1:]
        found = paths.first(candidates)
        if found:
            return [found]
    return []


def _source(statement: Statement) -> Node | None:
    node = statement.node
    if node.type != "call_expression":
        return node.child_by_field_name("source")
    arguments = node.child_by_field_name("arguments")
    if arguments is None or statement.text(node.child_by_field_name("function")) not in ("import", "require"):
        return None
    return next((child for child in arguments.named_children if child.type != "comment"), None)


def _targets(name: str, path: str) -> list[str]:
    """A bare name is an installed package, and has none."""
    if name.partition("/")[0] in (".", ".."):
        return [join(posixpath.dirname(path), name)]
    if name.startswith(_ROOT_ALIASES):
        return [join(folder, source, name[2:]) for folder in folders_above(path) for source in ("src", "")]
    return []


def _as_file(target: str, is_typescript: bool) -> list[str]:
    stem, extension = posixpath.splitext(target)
    sources = [stem + ending for ending in _SOURCES_OF.get(extension, ())]
    if is_typescript:
        return [*sources, target, *(target + ending for ending in (*_TYPESCRIPT, *_JAVASCRIPT, ".json"))]
    return [target, *sources, *(target + ending for ending in (*_JAVASCRIPT, ".json", *_TYPESCRIPT))]


JAVASCRIPT_RULES = ImportRules(
    re.compile(rb"import\b|require\b|from(?=\s*+['\"/])"),
    ("import_statement", "import_require_clause", "export_statement", "call_expression"),
    javascript_resolve,
)


# --- Python's imports, by the folders that are likely to be on `sys.path`.

_ENDINGS = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_SOURCE_FOLDERS = ("src", "lib")


def python_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    source = statement.node.child_by_field_name("module_name")
    names = [_imported_name(statement, node) for node in statement.node.children_by_field_name("name")]
    if source is None:
        found = [_absolute(name, path, paths) for name in names]
        return [file for file in found if file]
    level = statement.text(source.children[0]).count(".") if source.type == "relative_import" else 0
    module = statement.names(source)
    found = [_module([*module, *name], level, path, paths) for name in names]
    if not found or not all(found):  # some name is no module, so it is defined in the one that it comes from
        found.insert(0, _module(module, level, path, paths))
    return [file for file in found if file]


def _imported_name(statement: Statement, node: Node) -> list[str]:
    return statement.names(node.child_by_field_name("name") if node.type == "aliased_import" else node)


def _module(name: list[str], level: int, path: str, paths: Paths) -> str | None:
    if level == 0:
        return _absolute(name, path, paths)
    folders = folders_above(path)
    return _file(folders[level - 1], name, paths) if level <= len(folders) else None


def _absolute(name: list[str], path: str, paths: Paths) -> str | None:
    if not name:
        return None
    is_standard = name[0] in PYTHON
    for root in _sure_roots(path, paths) if is_standard else _likely_roots(path, paths):
        found = _file(root, name, paths)
        if found and found != path:
            return found
    if is_standard:
        return None
    package = paths.by_suffix.find(f"{name[0]}/__init__.py", near=path)
    if package:
        root = folders_above(package)[1]
        if not _is_in_package(root, paths):  # another project of the same repository
            return _file(root, name, paths)
    if len(name) > 1 and _is_package("", paths):  # the root is the package, and no path tells its name
        return _file("", name[1:], paths)
    return None


def _sure_roots(path: str, paths: Paths) -> list[str]:
    """Where a module does hide the standard library's: beside a script or a top package, and in the root."""
    folders = folders_above(path)
    outside = [folder for folder in folders if not _is_in_package(folder, paths)]
    return outside[:1] + outside[-1:]


def _likely_roots(path: str, paths: Paths) -> list[str]:
    roots = []
    for folder in folders_above(path):
        if folder == "" or not _is_package(folder, paths):
            roots.append(folder)
            sources = [join(folder, name) for name in _SOURCE_FOLDERS]
            roots += [source for source in sources if not _is_package(source, paths)]
    return roots


def _is_package(folder: str, paths: Paths) -> bool:
    return _file(folder, [], paths) is not None


def _is_in_package(folder: str, paths: Paths) -> bool:
    return any(_is_package(above, paths) for above in [folder, *folders_above(folder)])


def _file(folder: str, name: list[str], paths: Paths) -> str | None:
    if not name:
        return paths.first([posixpath.join(folder, "__init__.py"), posixpath.join(folder, "__init__.pyi")])
    stem = posixpath.join(folder, *name)
    return paths.first(stem + ending for ending in _ENDINGS)


PYTHON_RULES = ImportRules(re.compile(rb"import\b"), ("import_statement", "import_from_statement"), python_resolve)


# --- Rust's `mod` and `use`. A module is named here by the folder that holds its child modules.

_ROOT_FILES = ("lib.rs", "main.rs")
_FOLDERS_OF_CRATES = ("bin", "tests", "examples", "benches")  # each file in one is a crate's root
_PATH_ATTRIBUTE = re.compile(r'#\[\s*path\s*=\s*"([^"]+)"')


def rust_resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    inline = [statement.text(node.child_by_field_name("name")) for node in statement.above if node.type == "mod_item"]
    module = join(_module_of(path, paths), *inline)
    if statement.node.type == "mod_item":
        found = [_declared(statement, module, module if inline else posixpath.dirname(path), paths)]
    else:
        found = [_used(name, module, path, paths) for name in _used_names(statement)]
    return [file for file in found if file]


def _module_of(path: str, paths: Paths) -> str:
    folder, name = posixpath.split(path)
    if name == "mod.rs" or _is_crate_root(path, paths):
        return folder
    return path.removesuffix(".rs")


def _is_crate_root(path: str, paths: Paths) -> bool:
    folder, name = posixpath.split(path)
    if name in _ROOT_FILES:
        return True
    if name == "build.rs":
        return "src" not in folder.split("/") and _file_of(folder, paths) is None
    return posixpath.basename(folder) in _FOLDERS_OF_CRATES and _file_of(folder, paths) is None


def _file_of(module: str, paths: Paths) -> str | None:
    return paths.first([module + ".rs", *(join(module, name) for name in ("mod.rs", *_ROOT_FILES))])


def _child_file(module: str, name: str, paths: Paths) -> str | None:
    stem = join(module, name.removeprefix("r#"))
    return paths.first([stem + ".rs", stem + "/mod.rs"])


def _declared(statement: Statement, module: str, folder: str, paths: Paths) -> str | None:
    if statement.node.child_by_field_name("body"):
        return None
    before = statement.node.prev_named_sibling
    while before is not None and before.type == "attribute_item":
        attribute = _PATH_ATTRIBUTE.match(statement.text(before))
        if attribute:
            return paths.first([join(folder, attribute[1])])
        before = before.prev_named_sibling
    return _child_file(module, statement.text(statement.node.child_by_field_name("name")), paths)


def _used_names(statement: Statement) -> list[list[str]]:
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    names = []
    pending: list[tuple[list[str], Node]] = [([], node) for node in statement.node.children_by_field_name("argument")]
    while pending:
        before, node = pending.pop()
        if node.type == "use_list":
            pending += [(before, child) for child in reversed(node.named_children) if "comment" not in child.type]
        elif node.type == "scoped_use_list":
            before = before + statement.names(node.child_by_field_name("path"))
            pending += [(before, child) for child in node.children_by_field_name("list")]
        elif node.type == "use_as_clause":
            names.append(before + statement.names(node.child_by_field_name("path")))
        else:
            names.append(before + statement.names(node))
    return [name for name in names if name]


def _used(name: list[str], module: str, path: str, paths: Paths) -> str | None:
    """The file of the last part that is a module."""
    start = _start(name[0], module, path, paths)
    if start is None:
        return None
    module = start
    for part in name[1:]:
        if part == "super":
            module = posixpath.dirname(module)
        elif _child_file(module, part, paths):
            module = join(module, part.removeprefix("r#"))
        elif part != "self":
            break
    if module == _module_of(path, paths):
        return None
    return _file_of(module, paths)


def _start(first: str, module: str, path: str, paths: Paths) -> str | None:
    if first == "self":
        return module
    if first == "super":
        return posixpath.dirname(module)
    if first == "crate":
        return _crate_of(path, paths)
    if _child_file(module, first, paths) not in (None, path):
        return join(module, first.removeprefix("r#"))
    for folder in (first, first.replace("_", "-")):  # another crate of the workspace
        library = paths.by_suffix.find(f"{folder}/src/lib.rs", near=path)
        if library:
            return posixpath.dirname(library)
    return None


def _crate_of(path: str, paths: Paths) -> str | None:
    for folder in folders_above(path):
        has_root = paths.first(join(folder, name) for name in _ROOT_FILES) is not None
        holds_crates = posixpath.basename(folder) in _FOLDERS_OF_CRATES and _file_of(folder, paths) is None
        if has_root or holds_crates or posixpath.basename(folder) == "src":
            return folder
    return None


RUST_RULES = ImportRules(re.compile(rb"(?:mod|use)\b"), ("mod_item", "use_declaration"), rust_resolve)


# --- From a file's text to the files that it imports.

LINKS_RULES = {
    "python": PYTHON_RULES,
    "javascript": JAVASCRIPT_RULES,
    "typescript": JAVASCRIPT_RULES,
    "java": JAVA_RULES,
    "c": C_RULES,
    "cpp": C_RULES,
    "csharp": CSHARP_RULES,
    "go": GO_RULES,
    "rust": RUST_RULES,
}


class Import(NamedTuple):
    """A statement's place in characters, and the files that it names."""

    start: int
    stop: int
    files: list[str]


def find_imports(path: str, text: str, language: str, paths: Paths) -> list[Import]:
    """In source order."""
    rules = LINKS_RULES[language]
    data = text.encode(errors="surrogatepass")
    if not rules.keyword.search(data):
        return []
    parsed = parse(text, 0, language)  # as the syntax cutter calls it, so that the two share a tree
    if parsed is None:
        return []
    found: dict[int, Import] = {}  # by start, since one statement may hold two keywords
    for statement in find_statements(parsed.tree, data, language, rules):
        start = parsed.offsets.to_char(statement.offset + statement.node.start_byte)
        if start not in found:
            length = len(statement.text(statement.node).rstrip())
            found[start] = Import(start, start + length, rules.resolve(statement, path, paths))
    return sorted(found.values())
