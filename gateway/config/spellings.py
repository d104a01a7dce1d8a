"""What to suggest for an unknown key. Other tools' names for our settings cannot be found by likeness alone."""

from collections.abc import Collection

from gateway.config.document import closest

# Each is suggested only in a section that has it. The other spellings are in lower case, with no `_`.
_OTHER_SPELLINGS = {
    "base_url": "apibase apibaseurl apiurl baseuri url endpoint azureendpoint endpointurl openaiapibase host",
    "api_key": "key keys apikeys token apitoken authtoken secret openaiapikey",
    "key": "apikey apikeys keys token",
    "type": "provider apitype kind customllmprovider",
    "headers": "extraheaders defaultheaders customheaders",
    "region": "awsregionname awsregion regionname",
    "profile": "awsprofilename awsprofile profilename",
    "project": "vertexproject vertexprojectid projectid",
    "location": "vertexlocation vertexregion",
    "credentials_file": "vertexcredentials",
    "ca_file": "sslverify cabundle cacert",
    "max_concurrency": "maxparallelrequests maxconns",
    "model": "modelname modelid deployment deploymentname azuredeployment engine",
    "labels": "tags tag",
    "require": "tags labels requiredlabels allowedmodelregion",
    "priority": "order",
    "override": "overrideparams extrabody params",
    "drop": "additionaldropparams dropparams",
    "max_output_tokens": "maxtokens maxcompletiontokens",
    "timeout": "requesttimeout readtimeout",
    "first_output_timeout": "streamtimeout",
    "retries": "numretries maxretries retry",
    "targets": "fallbacks models deployments upstreams",
    "routes": "modellist models allowedmodels",
    "defaults": "routersettings litellmsettings",
    "server": "generalsettings",
    "clients": "keys virtualkeys teams",
    "admin_key": "masterkey",
    "workers": "numworkers",
    "shared_state": "redis",
    "notify": "alerting webhooks",
    "requests_per_minute": "rpm rpmlimit",
    "tokens_per_minute": "tpm tpmlimit",
    "budget": "maxbudget",
}


def setting_meant(key: str, settings: Collection[str]) -> str | None:
    plain = key.replace("_", "")
    for setting in settings:
        if plain in _OTHER_SPELLINGS.get(setting, "").split():
            return setting
    return closest(key, settings)
