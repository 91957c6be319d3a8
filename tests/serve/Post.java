import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;

/** Posts a body to an address three ways, with the standard client as it comes. */
public class Post {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var body = arguments[1].getBytes();
        var request = HttpRequest.newBuilder(URI.create(arguments[0]))
            .header("Content-Type", "application/json");
        var requests = new HttpRequest[] {
            request.POST(BodyPublishers.ofByteArray(body)).build(),
            request.POST(BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body))).build(),
            request.expectContinue(true).build(),
        };
        for (var each : requests) {
            var reply = client.send(each, BodyHandlers.ofString());
            System.out.println(reply.statusCode() + " " + reply.body());
        }
    }
}
