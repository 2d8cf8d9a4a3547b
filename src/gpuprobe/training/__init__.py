"""What measuring a training job needs, whichever trainer runs it. Importing it imports no framework.

Start at `call.TrainerCall`. A trainer's callback makes one for each call such as `fit`, and passes its hooks
on to that call's `progress.Progress`.
"""
