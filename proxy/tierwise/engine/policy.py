"""Makes a request's policy, from the settings, the model and what the caller asks for."""

from dataclasses import replace

from tierwise.archive.tables.lessons import Way
from tierwise.common.catalog import Catalog
from tierwise.common.errors import SideError
from tierwise.common.metrics import Traffic
from tierwise.common.routes import budget_for, model_behind, route_for
from tierwise.engine import app_json
from tierwise.engine.lessons import way_of
from tierwise.engine.request import AppAskModel, Asked, Request
from tierwise.jobs.side_calls import AskModel, SideModel
from tierwise.jobs.stand_in import stand_in
from tierwise.settings import Settings
from tierwise_core.apis import side_requests
from tierwise_core.apis.body import Body
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Json
from tierwise_core.common.model_names import LONGEST_NAME, USUAL_TARIFF
from tierwise_core.common.policy import Features, Mode, Policy
from tierwise_core.common.profiles import Profile
from tierwise_core.common.tool_roles import ToolMeaning, Vocabulary
from tierwise_core.common.usage import Usage, with_passes_priced

_DEPLOYMENTS_KEPT = 10_000


def with_stand_in(model: SideModel, policy: Policy) -> SideModel:
    """Returns a side model whose calls are only priced, for a request on which nothing may be spent."""
    budget = min(policy.budget, model.profile.window or policy.budget)
    traffic = model.traffic._replace(group=policy.mode)
    ask_model = stand_in(model.api, budget)
    return SideModel(model.api, model.name, model.profile, model.tenant, ask_model, is_stand_in=True, traffic=traffic)


def vocabulary_of(settings: Settings) -> Vocabulary:
    return tuple(ToolMeaning(name, tool.role, tool.argument) for name, tool in settings.tools.items())


class Policies:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._catalog = Catalog(settings.model_overrides)
        self._vocabulary = vocabulary_of(settings)
        self._deployed: BoundedCache[Way, str] = BoundedCache(_DEPLOYMENTS_KEPT)  # the models behind unknown names

    def complete(self, request: Request, body: Body, given: Policy | None) -> Policy:
        """Adds the model's profile and the features that are on, to an app's own policy or to the usual one."""
        settings = self._settings
        profile = self._apps_profile(request, body)
        policy = given or self._usual(request, body, profile)
        can_ask = request.ask_model is not None and settings.side_tokens_per_day > 0
        features = Features(
            side_calls=can_ask,
            summaries=settings.summaries and can_ask,
            self_manage=settings.self_manage,
            notes_writable=settings.notes_writable,
            memory=settings.memory,
            vocabulary=self._vocabulary,
        )
        return replace(policy, profile=profile, features=features)

    def informed(self, request: Request, body: Body, policy: Policy, answer: Json) -> Policy:
        """Learns from an answer which model is behind a name that says nothing, such as an ARN or a deployment's."""
        named = answer.get("model")
        if not (request.proxied and request.proxied.is_deployment and isinstance(named, str)):
            return policy
        way = way_of(request, body)
        named = named[:LONGEST_NAME]
        if named == self._deployed.get(way) or not self._catalog.knows(named):
            return policy
        if self._catalog.knows(model_behind(self._settings, way.model)):
            return policy
        self._deployed.put(way, named)
        return replace(policy, profile=self._apps_profile(request, body))

    def priced(self, usage: Usage, policy: Policy) -> Usage:
        """Prices the passes of a request, for which the provider may have used other models too."""
        return with_passes_priced(usage, policy.profile, self._catalog.profile)

    def side_model(self, request: Request, body: Body, policy: Policy) -> SideModel:
        """Says who takes a request's side calls."""
        name = self._settings.side_model or _model(request, body)
        is_apps_model = name == _model(request, body)
        profile = self._apps_profile(request, body) if is_apps_model else self._side_profile(request, name)
        tenant = request.stored_scope.tenant
        manners = side_requests.manners(body, name, is_apps_model)
        model = SideModel(body.api, name, profile, tenant, _with_side_errors(request.ask_model), manners)
        route = None if is_apps_model else route_for(self._settings, name)
        proxied = request.proxied
        is_subscription = bool(proxied and proxied.is_subscription) and not (route and route.holds_key)
        upstream = route.upstream if route else proxied and proxied.upstream
        model = replace(model, upstream=upstream or "", traffic=Traffic(policy.mode, policy.label, is_subscription))
        return with_stand_in(model, policy) if policy.only_plans else model

    def _usual(self, request: Request, body: Body, profile: Profile) -> Policy:
        settings = self._settings
        asked = request.proxied.asked if request.proxied else Asked()
        budget = asked.budget or budget_for(settings, _model(request, body), profile)
        mode: Mode = "on" if asked.rewrites else "off"
        return Policy("shadow" if settings.shadow else mode, budget, label=asked.label)

    def _apps_profile(self, request: Request, body: Body) -> Profile:
        name = _model(request, body)
        model = model_behind(self._settings, name)
        proxied = request.proxied
        if proxied is None:
            return self._catalog.profile(model, alias=name)
        if proxied.is_deployment:
            model = self._deployed.get(way_of(request, body)) or model
        return self._catalog.profile(model, proxied.upstream, name, proxied.tariff)

    def _side_profile(self, request: Request, name: str) -> Profile:
        route = route_for(self._settings, name)
        upstream = (route.upstream if route else self._settings.upstream) or ""
        tariff = request.proxied.tariff if request.proxied and not route else USUAL_TARIFF
        return self._catalog.profile(model_behind(self._settings, name), upstream, name, tariff)


def _model(request: Request, body: Body) -> str:
    return request.proxied.model if request.proxied else body.model


def _with_side_errors(ask_model: AppAskModel | None) -> AskModel:
    """Keeps only the type of an error that the app's client raises, since its text may quote a key or a message."""

    async def ask(body: bytes) -> bytes:
        if ask_model is None:
            raise SideError("the request has no ask_model")
        try:
            return app_json.as_bytes(await ask_model(body))
        except SideError:
            raise
        except Exception as error:
            raise SideError(f"ask_model raised {type(error).__name__}") from None

    return ask
