"""Find the scope of a spec's model in its environment, and fingerprint the environment in it."""

from collections.abc import Iterable, Sequence
from typing import Any

from shieldc.simulator.environment import is_method
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source
from shieldc.ties.bindings import Survey, survey
from shieldc.tracing import reach_of
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.ties import Scope
from shieldc_runtime.envs.effects import is_unknown, name_of
from shieldc_runtime.envs.readers import table_holder
from shieldc_runtime.tables import table_attributes
from shieldc_runtime.ties.code.reach import Reach


class Surveyor:
    """Surveys one environment, inside any choice of its wrappers."""

    def __init__(self, source: Source, observer: Observer) -> None:
        self.source, self.observer, self.spec = source, observer, source.spec
        self.simulator = source.environment.env.unwrapped
        self.candidates = observer.layers[1:]  # the wrappers that may belong to the model
        self._tables: list[str] = []
        self._untouched: dict[str, str] | None = None

    def leave_out_tables(self, tiles: Ints | None) -> None:
        """Free the attributes that have rules of their own: the simulator's table, and its map."""
        if not self.source.has_table:
            return
        is_its_own = table_holder(self.source.environment.env) is self.simulator
        self._tables = table_attributes(self.simulator) if is_its_own else []
        # The map's rule is enough where a table shows all else that it decides.
        if tiles is not None and not is_method(self.spec.fields.transition_label_fn):
            self._tables.append("desc")

    def look_before_play(self) -> None:
        """Note the values that the environment has before any reset of ours."""
        scope, _ = self.scope(self.candidates)
        self._untouched = self.survey(self.candidates, scope).hashes()

    def untouched(self, wrappers: Sequence[object]) -> dict[str, str] | None:
        """Return the hashes from before any reset, by path, or None if there was no such look."""
        if self._untouched is None:
            return None
        return {self.path_among(wrappers, path): each for path, each in self._untouched.items()}

    def path_among(self, wrappers: Sequence[object], path: str) -> str:
        """Turn a path among all candidates into one among `wrappers`. It is empty if none is."""
        owner, _, steps = path.partition(":")
        if not owner.startswith("wrapper"):
            return path
        wrapper = self.candidates[int(owner.removeprefix("wrapper"))]
        return f"wrapper{wrappers.index(wrapper)}:{steps}" if wrapper in wrappers else ""

    @property
    def built_from(self) -> set[str]:
        """The attributes that the spec's functions read as they gave a table or labels."""
        return self.observer.in_build.read - self.observer.in_build.assigned

    @property
    def named_paths(self) -> frozenset[str]:
        """The paths of the spec's variables that lie in the simulator."""
        paths = (v.path for v in self.spec.variables if v.path and not v.in_observation)
        return frozenset("env:" + ".".join(str(key) for _, key in path) for path in paths)

    def reach(
        self, wrappers: Sequence[object], names: Iterable[str], values: Iterable[object] = ()
    ) -> Reach:
        """Find all that some of the environment's methods, and some values, can run and read."""
        return reach_of(self.source.environment.env, wrappers, names, values, self._tables)

    def scope(
        self, wrappers: Sequence[Any], held: Iterable[object] = (), *, with_reset: bool = False
    ) -> tuple[Scope, Reach]:
        """Find what `step` and the spec's functions can read, and say what counts in it.

        `held` are classes and functions that the simulator may come to hold in play.
        """
        spec, source, env = self.spec, self.source, self.source.environment.env
        names = self._first_names() | ({"reset"} if with_reset else set())
        values, may_vary = [*source.environment.functions.given_simulator, *held], spec.may_vary
        # A wrapper may read any entry of `info`, and a game's holds its masks.
        is_open = source.environment.team or any(map(is_unknown, wrappers))
        info_keys = None if is_open else spec.info_keys
        reach = reach_of(env, wrappers, names, values, self._tables, info_keys=info_keys)
        scope = reach.scope._replace(
            may_vary=may_vary - {"step"},
            free_paths=frozenset(f"env:{name}" for name in self._tables),
            ignored=spec.ignored,
        )
        if "step" in may_vary:
            scope = scope._replace(code="none")
        elif source.is_own_table:
            labelling = self.reach([], _method_names([spec.fields.transition_label_fn]))
            label_methods = labelling.scope.names if labelling.uses else frozenset()
            scope = scope._replace(code="beside the table", label_methods=label_methods)
        if source.is_traced:
            scope = scope._replace(types="all" if spec.continuous else "narrow")
        return scope, reach

    def survey(self, wrappers: Sequence[Any], scope: Scope) -> Survey:
        """Fingerprint the simulator, and these wrappers, as they are now."""
        return survey([self.simulator, *wrappers], scope, list(map(name_of, wrappers)))

    def _first_names(self) -> set[str]:
        """Name the attributes of the environment that the model and the spec use themselves."""
        fields, functions = self.spec.fields, self.source.environment.functions
        references = [fields.model, fields.state_fn, fields.label_fn, fields.transition_label_fn]
        if fields.explore is not None:
            references += [fields.explore.key_fn, fields.explore.label_fn]
        names = {"step", *_method_names(references), *(self.built_from - {"unwrapped", "reset"})}
        names |= {path.removeprefix("env:").partition(".")[0] for path in self.named_paths}
        for function in functions.given_simulator:
            if getattr(function, "__self__", None) is self.simulator:
                names.add(function.__name__)
        return {name for name in names if not name.startswith("__")}


def _method_names(references: Iterable[object]) -> set[str]:
    methods = (str(reference) for reference in references if is_method(reference))
    return {name for method in methods for name in method.split(".")[1:]}
