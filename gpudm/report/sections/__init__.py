"""What each task adds to the page. The module named like the task has these functions of a `Run`:

- `headline` gives the result as one sentence in plain words;
- `doubts` gives a sentence or two for each reason not to rely on it;
- `answer` gives the blocks under those;
- `details` gives further sections of findings, which come before the trials and the data audit.

Each is optional, and is called only if a trial succeeded. The terminal also shows the first two.
`ROW_NAME` is what the page calls a row of the data, if not "row".
"""
