"""What each task adds to the page. The module named like the task has two functions of a `Run`:

`answer(run)` gives the blocks at the top of the page, and `details(run)` the sections after the data audit.
"""
