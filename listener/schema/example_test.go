package schema_test

import (
	"fmt"

	"github.com/harken/harken/listener/schema"
)

func ExampleNewRegistry() {
	// properties.Load reads such settings from a client.properties.
	registry, err := schema.NewRegistry(schema.Config{Properties: map[string]string{
		"schema.registry.url":           "https://registry.example.com",
		"basic.auth.credentials.source": "USER_INFO",
		"basic.auth.user.info":          "key:secret",
	}})
	if err != nil {
		panic(err)
	}
	defer registry.Close()

	_, err = schema.NewRegistry(schema.Config{URL: "registry:8081"})
	fmt.Println(err)
	// Output: schema: URL 1 of the registry is not of the form https://host:port
}
