"""Which of the settings' routes a model's name leads to."""

from fnmatch import fnmatchcase

from tierwise.settings import Route, Settings
from tierwise_core.common.profiles import Profile


def route_for(settings: Settings, model: str) -> Route | None:
    for route in settings.routes:
        if fnmatchcase(model, route.model):
            return route
    return None


def model_behind(settings: Settings, model: str) -> str:
    """Returns the model whose prices and rules apply, since a route may give the client's name to another."""
    route = route_for(settings, model)
    if route and route.litellm and route.litellm.model:
        return route.litellm.model
    return model


def budget_for(settings: Settings, model: str, profile: Profile) -> int:
    """Returns the most specific budget: the model's, its route's, or the general one."""
    route = route_for(settings, model)
    return profile.budget or (route and route.budget) or settings.budget
