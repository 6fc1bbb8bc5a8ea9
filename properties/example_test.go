package properties_test

import (
	"fmt"
	"log"

	"github.com/harken/harken/properties"
)

func ExampleLoad() {
	settings, err := properties.Load("testdata/client.properties")
	if err != nil {
		log.Fatal(err)
	}
	// Give settings to a container as Config.Properties.
	fmt.Println(settings["security.protocol"])
	// Output: SASL_SSL
}
