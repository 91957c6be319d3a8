"""The recent past of each entity, with which a stream corrects its model. See docs/profiles.md."""
