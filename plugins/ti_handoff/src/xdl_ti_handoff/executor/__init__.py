"""`--executor ti`: TI's own runtime, in a child process, runs the whole model (docs/executor.md).

    executable -> compiling (-> bisection) -> runtime -> child -> worker, in TI's interpreter

It follows TI's documentation, and has not run against TI's software or a board.
"""
