from prometheus_client.parser import text_string_to_metric_families


async def scrape(gateway):
    """Gives `total(name, **labels)`: the sum of the samples that have those labels, or None if none has."""
    page = (await gateway.admin("GET", "/metrics")).body.decode()
    samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]

    def total(name, **labels):
        values = [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]
        return sum(values) if values else None

    total.page = page
    return total


async def metric(gateway, name, **labels):
    return (await scrape(gateway))(name, **labels)


async def reaches(gateway, name, value, **labels):
    return await metric(gateway, name, **labels) == value
