"""Runs untrusted code under limits and confinement, one program at a time.

The scorer uses `client`, with the records in `protocol`. Each client starts a `server` process, which imports this
package on its own, as `_sandbox`. So the package uses only relative imports and the standard library.

How a Python program gets run:

1. `client.Sandbox.run` sends its source to `server.serve_programs`.
2. `attempts.settle_program` runs it, and runs it again if a signal from outside may explain its ending.
3. `strict` forks the warm server and confines the child; or `basic` starts a fresh interpreter.
4. In that process, `program.run` executes the source and reports how it ended.
5. Meanwhile the server polls `watch` for time and threads, and `scratch` for the disk. It replies with an `Ending`.

A command, such as a compiler or the binary that it made, goes from `client.CommandSandbox.run` through
`server.serve_commands` to `command_runner`, which forks and execs it. The reply is a `Finished`.

`confinement` limits files with Landlock or `mounts`, and system calls with `seccomp`, through the raw calls in
`kernel`. Under gVisor isolation, `gvisor` starts the whole server inside `runsc`.

When you change this package, mind that:

- A forked program has every module that its server imported, and each makes every fork slower. That is why some
  imports are inside functions, and why `_signal` stands in for `signal`.
- Each call between a server's entry point and `program.run` is a level of recursion that programs lose.
- Basic isolation has to import on a platform with no `fork`, `resource` or `ctypes`.
"""
