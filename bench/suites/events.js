import { events as input } from "../inputs/events.js";
import { defineQuery } from "./define-query.js";

/** Nested JSON Lines in the shape of GitHub's archive. `actors` reads it without a type. */
export const events = ["pushes", "actors", "authors"].map((query) => defineQuery("events", query, { input }));
