"""How each language writes an import, and which of a repository's files that import names.

Each language has a resolver, its helpers, and the `ImportRules` that the table in `languages.py` refers to. Resolvers
see paths alone, so they follow each language's conventions, and read no build file.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from fim._syntax.import_paths import FOLDER_LIMIT, PathIndex, folders_above, join, normal

if TYPE_CHECKING:  # `import fim` loads this module, and must not load tree-sitter
    from tree_sitter import Node

# The top-level names of standard libraries are written out, so that every machine resolves imports alike.
_PYTHON_MODULES = """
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
_GO_PACKAGES = """
    archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt
    go hash html image index io iter log maps math mime net os path plugin reflect regexp runtime slices sort
    strconv strings structs sync syscall testing text time unicode unique unsafe weak
"""
_C_HEADERS = """
    alloca assert byteswap complex ctype dirent dlfcn elf endian err errno error fcntl features fenv float fnmatch
    getopt glob grp iconv inttypes io langinfo libgen limits link locale malloc math memory netdb paths poll process
    pthread pwd regex sched search semaphore setjmp signal spawn stdalign stdarg stdatomic stdbool stddef stdint
    stdio stdlib string strings syslog termios threads time uchar unistd utime wchar wctype windows
"""

_C_STANDARD = frozenset(f"{name}.h" for name in _C_HEADERS.split())
_PYTHON_STANDARD = frozenset(_PYTHON_MODULES.split())
_GO_STANDARD = frozenset(_GO_PACKAGES.split())
_CSHARP_STANDARD = frozenset(["System", "Microsoft", "Windows"])


class Statement(NamedTuple):
    """An import statement in a syntax tree."""

    node: Node
    above: list[Node]  # from the root down to its parent
    data: bytes  # what was parsed
    offset: int  # where that starts in the file

    def text(self, node: Node | None) -> str:
        if node is None:
            return ""
        return self.data[node.start_byte : node.end_byte].decode(errors="surrogatepass")

    def names(self, node: Node | None) -> list[str]:
        """The parts of a dotted name, without type arguments, comments or `global::`."""
        names = []
        pending = [node] if node else []
        while pending:
            part = pending.pop()
            if part.type in ("identifier", "crate", "self", "super"):
                names.append(self.text(part))
            elif part.type == "alias_qualified_name":
                pending += part.children_by_field_name("name")
            elif part.type != "type_argument_list":
                pending += reversed(part.named_children)
        return names


class ImportRules(NamedTuple):
    """How one language imports."""

    keyword: re.Pattern[bytes]  # every import holds a match
    kinds: tuple[str, ...]  # of the node that is the statement, which is the keyword's parent or grandparent
    resolve: Callable[
        [Statement, str, PathIndex], list[str]
    ]  # the files that it names, given the importing file's path


_C_INCLUDE = re.compile(r'#[ \t]*+\w++[ \t]*+(?:"(?P<quoted>[^"\n]++)"|<(?P<angled>[^>\n]++)>)')


def _resolve_c(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a C or C++ include. The compiler's search path is not known, so a path's ending stands for it."""
    header = _C_INCLUDE.match(statement.text(statement.node))
    if header is None:
        return []
    if header["quoted"]:
        found = _c_quoted(header["quoted"], path, paths)
    else:
        found = _c_angled(normal(header["angled"]), path, paths)
    return [found] if found else []


def _c_quoted(name: str, path: str, paths: PathIndex) -> str | None:
    beside = join(posixpath.dirname(path), name)
    if beside in paths and beside != path:
        return beside
    return _c_header_under(folders_above(path), name, path, paths) or paths.by_suffix.find(normal(name), near=path)


def _c_angled(name: str, path: str, paths: PathIndex) -> str | None:
    """Finds the header of `#include <name>`.

    `<time.h>` is the system's, unless the root or an `include` folder has it. `<tuple>` may be in a folder above.
    """
    if "/" in name:
        return _c_header_under(folders_above(path), name, path, paths) or paths.by_suffix.find(name, near=path)
    found = _c_header_under([""], name, path, paths) or paths.by_suffix.find(f"include/{name}", near=path)
    if found or name in _C_STANDARD:
        return found
    if "." not in name:
        return _c_header_under(folders_above(path)[::-1], name, path, paths)
    return paths.by_suffix.find(name, near=path)


def _c_header_under(folders: list[str], name: str, path: str, paths: PathIndex) -> str | None:
    candidates = [join(folder, inner, name) for folder in folders for inner in ("", "include")]
    return paths.first(candidate for candidate in candidates if candidate != path)


C = ImportRules(
    re.compile(rb"#[ \t]*+(?:include|include_next|import)\b"), ("preproc_include", "preproc_call"), _resolve_c
)


def _resolve_csharp(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a C# `using`, by the convention that a namespace is a folder and a type is a file."""
    parts = [child for child in statement.node.named_children if child.type != "comment"]
    name = statement.names(parts[-1]) if parts else []
    if not name:
        return []
    may_be_type = any(child.type in ("static", "=") for child in statement.node.children)
    if may_be_type:
        for folder in _csharp_folders(name[:-1], path, paths):
            file = join(folder, name[-1] + ".cs")
            if file in paths:
                return [file]
    for folder in _csharp_folders(name, path, paths):
        files = paths.in_folder(folder, ".cs")
        if files:
            return files
    return []


def _csharp_folders(namespace: list[str], path: str, paths: PathIndex) -> list[str]:
    """Returns the folders that a namespace may be in, the likeliest first."""
    whole = paths.csharp_namespaces.find("/".join(namespace), near=path)
    if whole:
        return [whole.removesuffix("/")]
    if not namespace or namespace[0] in _CSHARP_STANDARD:
        return []
    # A project's root namespace, of one or two parts, often has no folder.
    endings = [namespace[count:] for count in (1, 2) if namespace[count:]]
    return [join(folder, *ending) for ending in endings for folder in folders_above(path)]


CSHARP = ImportRules(re.compile(rb"using\b"), ("using_directive",), _resolve_csharp)

_GO_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "golang.org")  # host/owner/module
_GO_VERSION = re.compile(r"v[0-9]+")


def _resolve_go(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a Go import. No path tells the module's name, so a package is the folder that its name ends with."""
    files = []
    pending = [statement.node]
    while pending:
        node = pending.pop()
        if node.type == "import_spec":
            files += _go_package(statement.text(node.child_by_field_name("path"))[1:-1], path, paths)
        else:
            pending += reversed(node.named_children)
    return files


def _go_package(name: str, path: str, paths: PathIndex) -> list[str]:
    parts = name.split("/")
    if not name or parts[0] in _GO_STANDARD:
        return []
    folders = folders_above(path)
    if parts[0] in (".", ".."):
        return paths.in_folder(join(folders[0], name), ".go")
    module_length = 3 if parts[0] in _GO_HOSTS else 1
    endings = [f"vendor/{name}", name, *("/".join(parts[count:]) for count in range(module_length, len(parts)))]
    for ending in endings:
        for folder in folders:
            files = paths.in_folder(join(folder, ending), ".go")
            is_own_package = join(folder, ending) == folders[0] and not path.endswith("_test.go")
            if files and not is_own_package:
                return files
    return _go_root_package(parts, folders, paths)


def _go_root_package(parts: list[str], folders: list[str], paths: PathIndex) -> list[str]:
    """Returns the files of the module's own package, which is known by a file with its name, such as `cobra.go`."""
    name = parts[-2] if len(parts) > 1 and _GO_VERSION.fullmatch(parts[-1]) else parts[-1]
    for folder in folders:
        is_module_root = folder == "" or join(folder, "go.mod") in paths
        namesake = join(folder, name + ".go")
        if is_module_root and namesake in paths:
            others = [file for file in paths.in_folder(folder, ".go") if file != namesake]
            return [namesake, *others][:FOLDER_LIMIT]
    return []


GO = ImportRules(re.compile(rb"import\b"), ("import_declaration",), _resolve_go)


def _resolve_java(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a Java import: a package is a folder, under any source root, and a class is a file."""
    name = statement.names(statement.node)
    for count in range(len(name), 1, -1):  # what follows the class is a member, or a class within it
        found = paths.by_suffix.find("/".join(name[:count]) + ".java", near=path)
        if found:
            return [found]
    if not any(child.type == "asterisk" for child in statement.node.children):
        return []
    folder = paths.java_packages.find("/".join(name), near=path)
    return paths.in_folder(folder.removesuffix("/"), ".java") if folder else []


JAVA = ImportRules(re.compile(rb"import\b"), ("import_declaration",), _resolve_java)

_TS_EXTENSIONS = (".ts", ".tsx", ".d.ts", ".mts", ".cts")
_JS_EXTENSIONS = (".js", ".jsx", ".mjs", ".cjs")
_TS_SOURCES_OF = {
    ".js": (".ts", ".tsx", ".d.ts"),
    ".jsx": (".tsx",),
    ".mjs": (".mts", ".d.mts"),
    ".cjs": (".cts", ".d.cts"),
}
_JS_PACKAGE_INDEXES = ("index", "src/index", "lib/index")  # where the `main` of a package.json usually points
_JS_ROOT_ALIASES = ("@/", "~/")  # by custom, a project's `src` or its root


def _resolve_javascript(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a JavaScript or TypeScript import, as Node and the TypeScript compiler do."""
    source = _js_specifier(statement)
    if source is None or source.type not in ("string", "template_string"):
        return []
    name = statement.text(source)[1:-1].partition("?")[0]
    is_typescript = path.endswith(_TS_EXTENSIONS)
    is_folder = posixpath.basename(name) in ("", ".", "..")
    for target in _js_targets(name, path):
        candidates = [] if is_folder else _js_files(target, is_typescript)
        for index in _JS_PACKAGE_INDEXES if join(target, "package.json") in paths else ("index",):
            candidates += _js_files(join(target, index), is_typescript)[1:]
        found = paths.first(candidates)
        if found:
            return [found]
    return []


def _js_specifier(statement: Statement) -> Node | None:
    node = statement.node
    if node.type != "call_expression":
        return node.child_by_field_name("source")
    arguments = node.child_by_field_name("arguments")
    if arguments is None or statement.text(node.child_by_field_name("function")) not in ("import", "require"):
        return None
    return next((child for child in arguments.named_children if child.type != "comment"), None)


def _js_targets(name: str, path: str) -> list[str]:
    """Returns the paths that a specifier may mean. A bare name is an installed package, and has none."""
    if name.partition("/")[0] in (".", ".."):
        return [join(posixpath.dirname(path), name)]
    if name.startswith(_JS_ROOT_ALIASES):
        return [join(folder, source, name[2:]) for folder in folders_above(path) for source in ("src", "")]
    return []


def _js_files(target: str, is_typescript: bool) -> list[str]:
    stem, extension = posixpath.splitext(target)
    sources = [stem + ending for ending in _TS_SOURCES_OF.get(extension, ())]
    if is_typescript:
        return [*sources, target, *(target + ending for ending in (*_TS_EXTENSIONS, *_JS_EXTENSIONS, ".json"))]
    return [target, *sources, *(target + ending for ending in (*_JS_EXTENSIONS, ".json", *_TS_EXTENSIONS))]


JAVASCRIPT = ImportRules(
    re.compile(rb"import\b|require\b|from(?=\s*+['\"/])"),
    ("import_statement", "import_require_clause", "export_statement", "call_expression"),
    _resolve_javascript,
)

_PYTHON_ENDINGS = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_PYTHON_SOURCE_FOLDERS = ("src", "lib")


def _resolve_python(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a Python import, by the folders that are likely to be on `sys.path`."""
    source = statement.node.child_by_field_name("module_name")
    names = [_python_name(statement, node) for node in statement.node.children_by_field_name("name")]
    if source is None:
        found = [_python_absolute(name, path, paths) for name in names]
        return [file for file in found if file]
    level = statement.text(source.children[0]).count(".") if source.type == "relative_import" else 0
    module = statement.names(source)
    found = [_python_module([*module, *name], level, path, paths) for name in names]
    if not found or not all(found):  # some name is no module, so it is defined in the one that it comes from
        found.insert(0, _python_module(module, level, path, paths))
    return [file for file in found if file]


def _python_name(statement: Statement, node: Node) -> list[str]:
    return statement.names(node.child_by_field_name("name") if node.type == "aliased_import" else node)


def _python_module(name: list[str], level: int, path: str, paths: PathIndex) -> str | None:
    if level == 0:
        return _python_absolute(name, path, paths)
    folders = folders_above(path)
    return _python_file(folders[level - 1], name, paths) if level <= len(folders) else None


def _python_absolute(name: list[str], path: str, paths: PathIndex) -> str | None:
    if not name:
        return None
    is_standard = name[0] in _PYTHON_STANDARD
    for root in _python_sure_roots(path, paths) if is_standard else _python_likely_roots(path, paths):
        found = _python_file(root, name, paths)
        if found and found != path:
            return found
    if is_standard:
        return None
    package = paths.by_suffix.find(f"{name[0]}/__init__.py", near=path)
    if package:
        root = folders_above(package)[1]
        if not _is_in_python_package(root, paths):  # another project of the same repository
            return _python_file(root, name, paths)
    if len(name) > 1 and _is_python_package("", paths):  # the root is the package, and no path tells its name
        return _python_file("", name[1:], paths)
    return None


def _python_sure_roots(path: str, paths: PathIndex) -> list[str]:
    """Returns the folders whose modules hide the standard library's: a script's or top package's, and the root."""
    folders = folders_above(path)
    outside = [folder for folder in folders if not _is_in_python_package(folder, paths)]
    return outside[:1] + outside[-1:]


def _python_likely_roots(path: str, paths: PathIndex) -> list[str]:
    roots = []
    for folder in folders_above(path):
        if folder == "" or not _is_python_package(folder, paths):
            roots.append(folder)
            sources = [join(folder, name) for name in _PYTHON_SOURCE_FOLDERS]
            roots += [source for source in sources if not _is_python_package(source, paths)]
    return roots


def _is_python_package(folder: str, paths: PathIndex) -> bool:
    return _python_file(folder, [], paths) is not None


def _is_in_python_package(folder: str, paths: PathIndex) -> bool:
    return any(_is_python_package(above, paths) for above in [folder, *folders_above(folder)])


def _python_file(folder: str, name: list[str], paths: PathIndex) -> str | None:
    if not name:
        return paths.first([posixpath.join(folder, "__init__.py"), posixpath.join(folder, "__init__.pyi")])
    stem = posixpath.join(folder, *name)
    return paths.first(stem + ending for ending in _PYTHON_ENDINGS)


PYTHON = ImportRules(re.compile(rb"import\b"), ("import_statement", "import_from_statement"), _resolve_python)

_RUST_ROOT_FILES = ("lib.rs", "main.rs")
_RUST_CRATE_FOLDERS = ("bin", "tests", "examples", "benches")  # each file in one is a crate's root
_RUST_PATH_ATTRIBUTE = re.compile(r'#\[\s*path\s*=\s*"([^"]+)"')


def _resolve_rust(statement: Statement, path: str, paths: PathIndex) -> list[str]:
    """Resolves a Rust `mod` or `use`. Here and below, a module is named by the folder that holds its child modules."""
    inline = [statement.text(node.child_by_field_name("name")) for node in statement.above if node.type == "mod_item"]
    module = join(_rust_module_of(path, paths), *inline)
    if statement.node.type == "mod_item":
        found = [_rust_declared(statement, module, module if inline else posixpath.dirname(path), paths)]
    else:
        found = [_rust_used(name, module, path, paths) for name in _rust_used_names(statement)]
    return [file for file in found if file]


def _rust_module_of(path: str, paths: PathIndex) -> str:
    folder, name = posixpath.split(path)
    if name == "mod.rs" or _is_crate_root(path, paths):
        return folder
    return path.removesuffix(".rs")


def _is_crate_root(path: str, paths: PathIndex) -> bool:
    folder, name = posixpath.split(path)
    if name in _RUST_ROOT_FILES:
        return True
    if name == "build.rs":
        return "src" not in folder.split("/") and _rust_file_of(folder, paths) is None
    return posixpath.basename(folder) in _RUST_CRATE_FOLDERS and _rust_file_of(folder, paths) is None


def _rust_file_of(module: str, paths: PathIndex) -> str | None:
    return paths.first([module + ".rs", *(join(module, name) for name in ("mod.rs", *_RUST_ROOT_FILES))])


def _rust_child_file(module: str, name: str, paths: PathIndex) -> str | None:
    stem = join(module, name.removeprefix("r#"))
    return paths.first([stem + ".rs", stem + "/mod.rs"])


def _rust_declared(statement: Statement, module: str, folder: str, paths: PathIndex) -> str | None:
    if statement.node.child_by_field_name("body"):
        return None
    before = statement.node.prev_named_sibling
    while before is not None and before.type == "attribute_item":
        attribute = _RUST_PATH_ATTRIBUTE.match(statement.text(before))
        if attribute:
            return paths.first([join(folder, attribute[1])])
        before = before.prev_named_sibling
    return _rust_child_file(module, statement.text(statement.node.child_by_field_name("name")), paths)


def _rust_used_names(statement: Statement) -> list[list[str]]:
    """Expands a `use` tree: `a::{b, c::d}` gives `a::b` and `a::c::d`."""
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


def _rust_used(name: list[str], module: str, path: str, paths: PathIndex) -> str | None:
    """Returns the file of the last part of the name that is a module."""
    start = _rust_first_module(name[0], module, path, paths)
    if start is None:
        return None
    module = start
    for part in name[1:]:
        if part == "super":
            module = posixpath.dirname(module)
        elif _rust_child_file(module, part, paths):
            module = join(module, part.removeprefix("r#"))
        elif part != "self":
            break
    if module == _rust_module_of(path, paths):
        return None
    return _rust_file_of(module, paths)


def _rust_first_module(first: str, module: str, path: str, paths: PathIndex) -> str | None:
    if first == "self":
        return module
    if first == "super":
        return posixpath.dirname(module)
    if first == "crate":
        return _crate_of(path, paths)
    if _rust_child_file(module, first, paths) not in (None, path):
        return join(module, first.removeprefix("r#"))
    for folder in (first, first.replace("_", "-")):  # another crate of the workspace
        library = paths.by_suffix.find(f"{folder}/src/lib.rs", near=path)
        if library:
            return posixpath.dirname(library)
    return None


def _crate_of(path: str, paths: PathIndex) -> str | None:
    for folder in folders_above(path):
        has_root = paths.first(join(folder, name) for name in _RUST_ROOT_FILES) is not None
        holds_crates = posixpath.basename(folder) in _RUST_CRATE_FOLDERS and _rust_file_of(folder, paths) is None
        if has_root or holds_crates or posixpath.basename(folder) == "src":
            return folder
    return None


RUST = ImportRules(re.compile(rb"(?:mod|use)\b"), ("mod_item", "use_declaration"), _resolve_rust)
