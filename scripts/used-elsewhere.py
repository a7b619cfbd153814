"""Names that no Python in the source reads, and that are used all the same. Only `vulture` reads this."""
# ruff: noqa: B018, F821

# SQLAlchemy
_.cache_ok, _.get_col_spec, _.impl, _.inherit_cache, _.process_bind_param, _.process_result_value
# The A2A SDK
_.delete_info, _.get_info, _.get_info_for_dispatch, _.prev, _.set_info
# Celery
_.backend_cls, _.env, _.read_configuration
# Alembic, Uvicorn, Jinja2, pydantic, sqlite3 and Python itself
_.down_revision, _.force_exit, _.should_exit, _.globals, _.model_config, _.text_factory, _.__getattr__
# The console's templates
_.deletes_anything, _.has_next, _.open_erasures, _.updating
# The library's users
_.cleanup
# Read by a name that is worked out, or as part of a tuple
_.keep_contexts, _.keep_finished_tasks, _.keep_history, _.keep_user_state
_.janitor_schedule, _.sweep_schedule, _.next_lapse, _.quarantined, _.state_keys
# Keys of the commands' JSON
_.closed_at, _.deleted_at, _.earliest, _.failed_total, _.policy_error, _.recovered
_.within_7_days, _.within_30_days
# Keeps the entries of a weak cache alive
_._files
