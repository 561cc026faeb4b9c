openapi: 3.0.3
info: {title: Pets, version: 1}
servers:
  - url: https://api.pets.invalid/v1
paths:
  /pets:
    get:
      parameters:
        - {name: status, in: query, required: true, schema: {type: string, enum: [available, sold]}}
        - {name: limit, in: query, schema: {type: integer}}
      responses:
        200:
          description: The pets
          content:
            application/json:
              schema: {type: array, items: {$ref: "parts/pet.yaml#/Pet"}}
              examples:
                one: {value: [{id: 1, name: Rex, born: 2020-05-01}]}
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "parts/pet.yaml#/Pet"}
      responses:
        201: {$ref: "#/components/responses/Pet"}
  /pets/{id}:
    get:
      responses:
        200: {$ref: "#/components/responses/Pet"}
    patch:
      responses:
        200: {$ref: "#/components/responses/Pet"}
    delete:
      responses:
        204: {description: Deleted}
  /{owner}/{shelter}/{cage}/doors:
    get:
      parameters:
        - {name: X-Shelter, in: header, required: true, schema: {type: string}}
      responses:
        200: {description: Not described}
components:
  responses:
    Pet:
      description: A pet
      content:
        application/json:
          schema: {$ref: "parts/pet.yaml#/Pet"}
