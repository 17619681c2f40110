"""Values found in someone's text, gathered into settings, with a note for all that could not be kept."""

from dataclasses import dataclass, field, replace

from trtstudio.errors import InputError
from trtstudio.options.settings import Settings, profile_keys
from trtstudio.options.table import TARGETS, Option, Provider, all_options, suggest_key
from trtstudio.options.values import parse_value
from trtstudio.shapes.profiles import parse_profiles


@dataclass(frozen=True)
class Found:
    name: str
    value: object
    provider: Provider = "tensorrt"
    """It decides only among providers that share the name."""


@dataclass
class Reading:
    settings: Settings = field(default_factory=Settings)
    notes: list[str] = field(default_factory=list)
    seen: dict[str, object] = field(default_factory=dict)
    lists_cuda: bool = False

    def take(self, found: Found) -> None:
        option = option_named(found.name, found.provider)
        if option is None:
            # get_provider_options() reports keys that cannot be set, with nothing in them.
            if str(found.value) not in ("", "0"):
                guess = suggest_key(found.name)
                self.notes.append(f"There is no option {found.name!r}.{f' Did you mean {guess}?' if guess else ''}")
            return
        given = found.value
        if option.type == "choice" and str(given).isdecimal() and option.provider == "cuda":
            given = dict(enumerate(option.choices)).get(int(str(given)[:3]), given)
        try:
            value = option.default if given in ("", None) else parse_value(option, given)
        except InputError as error:
            self.notes.append(f"{error} It is left out.")
            return
        if option.type == "size" and not str(given or 0).strip().isdecimal():
            self.notes.append(
                f"The provider reads only the leading digits of {option.key}={given}. Here it is {value}."
            )
        if self.seen.get(option.key, value) != value:
            self.notes.append(f"{option.key} is set more than once. The last value, {value}, is kept.")
        self.seen[option.key] = value
        self.settings = self.settings.with_options({option.key: value})

    def finish(self) -> Settings:
        settings = self.settings
        if "device_id" not in self.seen and "cuda.device_id" in self.seen:
            settings = settings.with_options({"device_id": settings["cuda.device_id"]})
        if settings["cuda.device_id"] == settings["device_id"]:
            settings = settings.with_options({"cuda.device_id": None})
        for target in TARGETS:
            keys = profile_keys(target)
            try:
                profiles = parse_profiles([str(settings[key]) for key in keys])
            except InputError as error:
                self.notes.append(str(error))
                continue
            # Ranges go to the shape table, unless it would lose a second profile or the only sign of the target.
            tidied = settings.with_options(dict.fromkeys(keys))
            if all(len(ranges) == 1 for ranges in profiles.values()) and (
                target != "rtx" or tidied.required_target == "rtx"
            ):
                settings = tidied.with_shapes({name: ranges[0] for name, ranges in profiles.items()})
        return replace(settings, cuda_fallback=settings.cuda_fallback or (self.lists_cuda and not settings.uses_cuda))


def option_named(name: str, provider: Provider) -> Option | None:
    options = all_options()
    keys = (f"{provider}.{name}", name, f"cuda.{name}", f"rtx.{name}")
    return next((options[key] for key in keys if key in options), None)
