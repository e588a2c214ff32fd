"""Which files a file imports, in each language, and the order that follows."""

import random
import subprocess
import sys

import pytest

from fim._core.import_graph import ImportGraph, Link, import_order
from fim._core.repositories import File
from fim._syntax.import_paths import FOLDER_LIMIT
from fim._syntax.languages import language_of_path
from fim._syntax.spans import parse

PYTHON = "pkg/__init__.py pkg/a.py pkg/json.py pkg/sub/__init__.py pkg/sub/b.py tools/json.py tools/util.py"
SCRIPTS = "src/a.js src/b.ts src/c/index.js src/c.json src/index.ts src/d.tsx react.js"
HEADERS = "src/a.h a.h include/lib/b.h compat/time.h other/deep/c.h"
JAVA = "src/main/java/a/b/C.java src/main/java/a/b/D.java src/main/java/a/b/package-info.java util/List.java"
GO = "shop.go pkg/db/a.go pkg/db/db.go pkg/db/db_test.go errors/errors.go vendor/x.org/y/y.go"
RUST = "src/lib.rs src/a.rs src/a/b.rs src/a/c.rs src/d/mod.rs src/d/e.rs tests/common/mod.rs my-util/src/lib.rs"
CSHARP = "Shop.Core/Models/Cart.cs Shop.Core/Models/Item.cs App/Services/Mail.cs App/Text/Slug.cs"

CASES = [  # the repository, the importing file, its text, and what it imports
    (PYTHON, "main.py", "import pkg.sub.b as b, pkg", "pkg/sub/b.py pkg/__init__.py"),
    (PYTHON, "main.py", "from pkg import a", "pkg/a.py"),
    (PYTHON, "main.py", "from pkg import (a as x, name, other)", "pkg/__init__.py pkg/a.py"),
    (PYTHON, "main.py", "from pkg.sub import *", "pkg/sub/__init__.py"),
    (PYTHON, "main.py", "import json, util", ""),
    (PYTHON, "pkg/a.py", "import json", ""),
    (PYTHON, "tools/run.py", "import json, util", "tools/json.py tools/util.py"),
    (PYTHON, "pkg/sub/b.py", "from .. import a\nfrom . import x", "pkg/a.py pkg/sub/__init__.py"),
    (PYTHON, "pkg/sub/b.py", "def f():\n    from ..json import x\nfrom ..... import a", "pkg/json.py"),
    (PYTHON, "pkg/a.py", "import pkg.a", ""),
    (PYTHON, "main.py", "# import pkg\n'''\nimport pkg\n'''\nreimport = 1", ""),
    (PYTHON, "main.py", "def f(:\nimport pkg.a\nx = (\n'''\nimport pkg\n'''", "pkg/a.py"),
    ("src/pkg/__init__.py src/pkg/a.py", "tests/test_a.py", "from pkg.a import x", "src/pkg/a.py"),
    ("libs/one/one/__init__.py", "libs/two/two/a.py", "import one", "libs/one/one/__init__.py"),
    ("__init__.py a.py abc.py", "b.py", "from pkg.a import x\nimport abc, collections.abc", "a.py"),
    (SCRIPTS, "src/m.js", "import a from './a'; export * from './b.js'", "src/a.js src/b.ts"),
    (SCRIPTS, "src/m.js", "require('./c/'); import(/* lazy */ `./d`)", "src/c/index.js src/d.tsx"),
    (SCRIPTS, "src/c/m.js", "require('../c'); require('..'); import '../a.js'", "src/c.json src/index.ts src/a.js"),
    (SCRIPTS, "src/m.ts", "import a = require('./a'); import type {B} from '@/b'", "src/a.js src/b.ts"),
    (SCRIPTS, "src/m.tsx", "import D from './d'\nconst x = <D>import './a'</D>", "src/d.tsx"),
    (SCRIPTS, "m.js", "import 'react'; x.require('./react'); f('./react', require); require('../react')", ""),
    (SCRIPTS, "src/m.js", "// import './a'\nconst s = `require('./a')`", ""),
    (SCRIPTS, "src/m.js", "function ( {{\nconst a = require('./a')\n", "src/a.js"),
    (HEADERS, "src/m.c", '#include "a.h"\n#include "../a.h"\n#include <a.h>\n', "src/a.h a.h a.h"),
    (HEADERS, "src/m.cpp", '#if X\n#  include <lib/b.h>\n#endif\n#include "c.h"', "include/lib/b.h other/deep/c.h"),
    (HEADERS, "src/m.c", '#include <time.h>\n/*\n#include "a.h"\n*/\n#include NAME\n', ""),
    (HEADERS, "src/m.c", 'int x[] = {\n#include "a.h"\n};\n', "src/a.h"),
    (HEADERS, "src/m.c", "#include <c.h>\n", "other/deep/c.h"),
    ("std/tuple bin/map", "std/bits/m.hpp", "#include <tuple>\n#include <map>\n", "std/tuple"),
    ("package.json lib/index.js", "bin/m.js", "require('../')", "lib/index.js"),
    (HEADERS, "src/m.c", 'struct s {\n# include "a.h"\n};\n#include_next <a.h>\n', "src/a.h a.h"),
    (JAVA, "M.java", "import a.b.C.Inner; import java.util.List;", "src/main/java/a/b/C.java"),
    (JAVA, "M.java", "import static a.b.D.*;", "src/main/java/a/b/D.java"),
    (JAVA, "M.java", "import a.b.*;", "src/main/java/a/b/C.java src/main/java/a/b/D.java"),
    (GO, "cmd/m.go", 'package m\nimport (\n"errors"\nd "github.com/me/shop/pkg/db"\n)', "pkg/db/db.go pkg/db/a.go"),
    (GO, "cmd/m.go", 'package m\nimport "github.com/pkg/errors"\nimport "x.org/y"', "vendor/x.org/y/y.go"),
    (GO, "cmd/m.go", 'package m\nimport "github.com/me/shop/v2"\nimport "shop/errors"', "shop.go errors/errors.go"),
    (RUST, "src/lib.rs", "mod a; pub mod d; mod inline {} use std::a;", "src/a.rs src/d/mod.rs"),
    (RUST, "src/a.rs", 'mod b; use self::c::X; #[path = "d/e.rs"] mod z;', "src/a/b.rs src/a/c.rs src/d/e.rs"),
    (RUST, "src/a/b.rs", "use super::{c as x, Y}; use super::super::Z;", "src/a/c.rs src/a.rs src/lib.rs"),
    (RUST, "src/a/b.rs", "use crate::d::{self, e::*}; mod tests { use super::*; }", "src/d/mod.rs src/d/e.rs"),
    (RUST, "src/lib.rs", 'cfg_io! {\n    mod a;\n    // mod d;\n    "\nmod d;\n"\n}', "src/a.rs"),
    (GO, "pkg/db/db_test.go", 'package db_test\nimport "shop/pkg/db"', "pkg/db/db.go pkg/db/a.go"),
    (RUST, "tests/t.rs", "mod common; use my_util::X;", "tests/common/mod.rs my-util/src/lib.rs"),
    (CSHARP, "App/M.cs", "using Shop.Core.Models;", "Shop.Core/Models/Cart.cs Shop.Core/Models/Item.cs"),
    (CSHARP, "App/M.cs", "using System.Text; namespace N { using Shop.Services; }", "App/Services/Mail.cs"),
    (CSHARP, "App/M.cs", "using X = global::Shop.Core.Models.Item<int>;", "Shop.Core/Models/Item.cs"),
    (CSHARP, "App/M.cs", "\ufeffusing static App.Text.Slug;", "App/Text/Slug.cs"),
]


@pytest.mark.parametrize(("paths", "path", "text", "expected"), CASES)
def test_imports_resolve_as_the_language_does(paths, path, text, expected):
    links = ImportGraph([*paths.split(), path]).links(path, text, language_of_path(path))
    assert [link.path for link in links] == expected.split()


def test_a_link_has_the_statement_in_characters_and_the_path_as_given():
    text = "é = '😀\ud800'\r\nfrom a import x\r\n"
    [link] = ImportGraph(["./a.py", "./b.py"]).links("./b.py", text, "python")
    assert link == Link("./a.py", text.index("from"), len(text) - 2)


def test_a_language_with_no_grammar_has_no_links():
    graph = ImportGraph(["a.py"])
    assert graph.links("b.rb", "import a", "ruby") == graph.links("b", "import a", None) == []


def test_a_folder_gives_few_files():
    graph = ImportGraph(f"a/b/C{number}.java" for number in range(100))
    assert len(graph.links("M.java", "import a.b.*;", "java")) == FOLDER_LIMIT


def test_the_nearest_of_equal_names_is_taken():
    graph = ImportGraph(f"{project}/inc/a.h" for project in ("one", "three", "two"))
    assert graph.links("three/src/m.c", '#include "a.h"\n', "c")[0].path == "three/inc/a.h"


def test_the_syntax_cutter_shares_the_tree():
    ImportGraph(["a.py"]).links("b.py", "import a  # once", "python")
    misses = parse.cache_info().misses
    parse("import a  # once", 0, "python")
    assert parse.cache_info().misses == misses


@pytest.mark.slow
def test_importing_the_graph_does_not_load_tree_sitter():
    code = "import sys, fim._core.import_graph; assert 'tree_sitter' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_imported_files_come_first_whatever_the_given_order():
    texts = {"a": "import x", "b": "", "x": "import y", "y": "import x, z", "z": ""}
    files = [File(f"{name}.py", text) for name, text in texts.items()] + [File("b.py", "other = 1")]
    for seed in range(10):
        random.Random(seed).shuffle(files)
        ordered = import_order(files)
        assert [file.path[0] for file in ordered] == list("bbzxya")
        assert ordered[0].text == ""


def test_a_long_chain_needs_no_recursion():
    files = [File(f"m{number}.py", f"import m{number + 1}") for number in range(1500)]
    assert import_order(files) == files[::-1]
