// A mock of the API that pipeline.ts calls: GET /postcodes/CODE returns { city }, which is null for an unknown code.
import { createServer } from "node:http";

const CITIES = new Map(Object.entries({ "0150": "Oslo", 10115: "Berlin", "01310-100": "São Paulo" }));

export function handleRequest(request, response) {
  const postcode = decodeURIComponent(request.url.split("/").at(-1));
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ city: CITIES.get(postcode) ?? null }));
}

if (import.meta.main) createServer(handleRequest).listen(8080, "127.0.0.1");
