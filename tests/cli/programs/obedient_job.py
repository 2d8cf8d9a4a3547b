"""The program of `sharing.jobs.Job`, for the tests of this folder."""

from sharing.programs.obedient_job import obey

obey()
