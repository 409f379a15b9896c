"""The analyses. A pipeline file with `analysis = "NAME"` is run by the module NAME here, which defines two things:

    class Settings(Pipeline):      # the file's own keys, as pydantic fields; a nested table is a `Section`
        trajectories: PositiveInt = 1000

    def analyse(settings: Settings, job: Job) -> Outcome:
        run = job.sample(model, "gaussian", T=(0.1, 10))
        state = run.at(T=[0.1, 1, 10])
        figure = Figure("entropy", "The entropy grows with T.", lambda: plots.band(state.T, state.entropy))
        chapter = Chapter("Heating", [f"At T = 1 the entropy is {state.entropy[1]}.", state.table(), figure])
        return Outcome({"entropy": state.entropy}, [chapter], {"ladder.csv": {"T": state.T, "S": state.entropy}})

An analysis prints nothing and writes nothing. Its warnings are shown once each, and listed in the report.
"""
