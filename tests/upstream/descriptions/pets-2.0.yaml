swagger: "2.0"
info: {title: Pets, version: "1"}
host: api.pets.invalid
basePath: /v1
paths:
  /pets:
    get:
      parameters:
        - {name: status, in: query, required: true, type: string, enum: [available, sold]}
        - {name: limit, in: query, type: integer}
      responses:
        "200":
          description: The pets
          schema: {type: array, items: {$ref: "#/definitions/Pet"}}
          examples:
            application/json: [{id: 1, name: Rex}]
    post:
      parameters:
        - {name: pet, in: body, required: true, schema: {$ref: "#/definitions/Pet"}}
      responses:
        "201": {$ref: "#/responses/Pet"}
  /pets/{id}:
    parameters:
      - {name: id, in: path, required: true, type: string}
    get:
      responses:
        "200": {$ref: "#/responses/Pet"}
    patch:
      responses:
        "200": {$ref: "#/responses/Pet"}
    delete:
      responses:
        "204": {description: Deleted}
  /{owner}/{shelter}/{cage}/doors:
    get:
      parameters:
        - {name: X-Shelter, in: header, required: true, type: string}
      responses:
        "200": {description: A picture, schema: {type: file}}
responses:
  Pet:
    description: A pet
    schema: {$ref: "#/definitions/Pet"}
definitions:
  Pet:
    type: object
    required: [id, name]
    properties:
      id: {type: integer, readOnly: true}
      name: {type: string}
      age: {type: integer, minimum: 0, exclusiveMinimum: true}
      size: {type: string, enum: [small, large], x-nullable: true}
      nickname: {type: string, x-nullable: true}
      colour: {type: string}
