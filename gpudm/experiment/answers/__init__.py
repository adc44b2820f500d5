"""A run's answers in the terms of the user's file: tables to hand on, and small facts for the page.

The module named like the task, if there is one, has `answers(done: Finished) -> Answers`.
"""
