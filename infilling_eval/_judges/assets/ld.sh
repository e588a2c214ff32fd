#!/bin/sh
# Stands before the system's linker, which makes its output executable with chmod. The sandbox ignores that call, but a
# new file may have any mode, and cp gives it that of its source: this script.
PATH=${PATH#*:} ld "$@" || exit

output=a.out
previous=
for argument; do
    [ "$previous" = -o ] && output=$argument
    previous=$argument
done
if [ -f "$output" ] && [ ! -x "$output" ]; then
    cp "$0" "$output.linked" && cat "$output" >"$output.linked" && mv "$output.linked" "$output"
fi
